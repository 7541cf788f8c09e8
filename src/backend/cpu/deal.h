// Deals entries into buckets, each of which keeps their order.
#pragma once

#include <algorithm>
#include <cstdint>
#include <span>
#include <utility>

#include "backend/cpu/stages.h"
#include "common/hash.h"
#include "runtime/memory.h"

namespace hotrow::cpu {

/// One of `buckets`, by a hash. A single multiplication would crowd some strides of keys into a
/// few.
inline std::uint64_t bucket_of(std::int64_t key, std::uint64_t buckets) {
  const std::uint64_t hash = key * kGoldenRatio;
  return ((((hash ^ (hash >> 32)) * kGoldenRatio) >> 32) * buckets) >> 32;
}

/// Each of several parts deals one stretch of the entries into its own piles, so that no part waits
/// for another. A bucket is its piles, one after the other.
class Deal {
 public:
  /// There are at most 65,536 buckets.
  Deal(std::int64_t count, std::int64_t buckets, int parts)
      : count_(count),
        buckets_(buckets),
        parts_(parts),
        pitch_(round_up(buckets + 1, 16)),
        numbers_(count),
        entries_(count + kSlack),
        bounds_(parts * pitch_) {}

  [[nodiscard]] int parts() const { return parts_; }

  /// Entry `i` is `entry(i)`, and goes to `bucket(i)`.
  template <class BucketOf, class Entry>
  void deal(std::int64_t part, const BucketOf bucket, const Entry entry) const {
    const std::int64_t begin = count_ * part / parts_;
    const std::int64_t end = count_ * (part + 1) / parts_;
    std::uint16_t* numbers = numbers_.data();
    std::uint64_t* entries = entries_.data();
    // Each pile's start, which dealing moves on to its end: the start of the next.
    std::int64_t* next = bounds_of(part) + 1;
    std::fill_n(next, buckets_, 0);
    in_stages(
        begin, end,
        [=](std::int64_t i) { return numbers[i] = static_cast<std::uint16_t>(bucket(i)); },
        [=](std::uint16_t number) { ++next[number]; });
    // Lines that another core has read are quicker to claim in order.
    std::fill(entries + begin, entries + end, 0);
    std::int64_t total = next[-1] = begin;
    for (std::int64_t b = 0; b < buckets_; ++b) total += std::exchange(next[b], total);
    in_stages(
        begin, end, [=](std::int64_t i) { return std::pair(numbers[i], i); },
        [=](auto own) { return std::pair(next[own.first]++, entry(own.second)); },
        [=](auto placed) {
          __builtin_prefetch(entries + placed.first + kSlack, 1);
          entries[placed.first] = placed.second;
        });
  }

  [[nodiscard]] std::span<const std::uint64_t> pile(std::int64_t part, std::int64_t bucket) const {
    const std::int64_t* bounds = bounds_of(part) + bucket;
    return {entries_.data() + bounds[0], entries_.data() + bounds[1]};
  }

  [[nodiscard]] std::int64_t size(std::int64_t bucket) const {
    std::int64_t total = 0;
    for (int part = 0; part < parts_; ++part) total += std::ssize(pile(part, bucket));
    return total;
  }

  /// Copies `count` of a bucket's entries, from its `first` on.
  void copy(std::int64_t bucket, std::int64_t first, std::int64_t count, std::uint64_t* to) const {
    for (int part = 0; count > 0; ++part) {
      const auto own = pile(part, bucket);
      const std::int64_t passed = std::min<std::int64_t>(first, std::ssize(own));
      const std::int64_t taken = std::min<std::int64_t>(count, std::ssize(own) - passed);
      to = std::copy_n(own.data() + passed, taken, to);
      first -= passed;
      count -= taken;
    }
  }

 private:
  static constexpr std::int64_t kSlack = 8;  // A pile's next line is prefetched

  [[nodiscard]] std::int64_t* bounds_of(std::int64_t part) const {
    return bounds_.data() + (part * pitch_);
  }

  std::int64_t count_;
  std::int64_t buckets_;
  int parts_;
  std::int64_t pitch_;
  Scratch<std::uint16_t> numbers_;
  Scratch<std::uint64_t> entries_;
  Scratch<std::int64_t> bounds_;
};

}  // namespace hotrow::cpu
