// A hash table of small slots, with linear probing.
#pragma once

#include <algorithm>
#include <cstdint>
#include <span>
#include <utility>
#include <vector>

#include "common/hash.h"
#include "runtime/interrupt.h"
#include "runtime/memory.h"

namespace hotrow {

/// A `Slot` has a 64-bit `key` and `used()`; one that is all zeros is free.
template <class Slot>
class ProbeTable {
 public:
  /// How many keys ahead a batch should `prefetch`.
  static constexpr std::int64_t kLookAhead = 24;

  /// For a table that lives for one call: its memory comes from the pool.
  static ProbeTable scratch(std::int64_t keys) {
    const std::int64_t capacity = (2 * keys) + 2;
    ProbeTable table(capacity, Buffer(capacity * sizeof(Slot)));
    for (std::int64_t at = 0; at < capacity; at += kSlotsInAStretch) {
      check_interrupt();
      std::fill_n(table.slots() + at, std::min(kSlotsInAStretch, capacity - at), Slot{});
    }
    return table;
  }
  explicit ProbeTable(std::int64_t capacity = 16, Pages pages = Pages::kHuge)
      : ProbeTable(capacity, Buffer::zeros(capacity * sizeof(Slot), pages)) {}

  [[nodiscard]] std::int64_t size() const { return size_; }

  void prefetch(std::uint64_t key) const { fetch(slots(), home(key), capacity_ - 1); }

  /// Sets `out[i]` to `value_of(find(keys[i]))`.
  template <class ValueOf>
  void find_all(std::span<const std::uint64_t> keys, std::int64_t* __restrict out,
                const ValueOf& value_of) const {
    const Slot* const all = slots();
    const std::int64_t count = std::ssize(keys);
    const std::int64_t last = capacity_ - 1;
    for (std::int64_t i = 0; i < count; ++i) out[i] = home(keys[i], last + 1);
    const auto find_one = [&](std::int64_t i) {
      // Most keys are at home or next door, and a branch between those would mispredict.
      const Slot& near = all[std::min(out[i] + std::int64_t{all[out[i]].key != keys[i]}, last)];
      out[i] =
          value_of(near.key == keys[i] && near.used() ? near : find_from(out[i], keys[i], kAny));
    };
    std::int64_t i = 0;
    if (capacity_ > kCachedSlots) {
      for (std::int64_t ahead = 0; ahead < std::min(kLookAhead, count); ++ahead)
        fetch(all, out[ahead], last);
      for (; i + kLookAhead < count; ++i) {
        fetch(all, out[i + kLookAhead], last);
        find_one(i);
      }
    }
    for (; i < count; ++i) find_one(i);
  }

  /// The slot of this key that `matches`, or else the free slot where it would go.
  template <class Matches>
  [[nodiscard]] Slot& find(std::uint64_t key, const Matches& matches) const {
    return find_from(home(key), key, matches);
  }
  [[nodiscard]] Slot& find(std::uint64_t key) const { return find(key, kAny); }

  /// Fills the free slot that `find` gave.
  void fill(Slot& free, const Slot& slot) {
    free = slot;
    ++size_;
  }

  /// Makes room for `keys` in all. The load stays below 0.7, and in a large table above 0.55. It
  /// grows no further than `most_keys` needs.
  void reserve(std::int64_t keys, std::int64_t most_keys) {
    if (10 * keys <= 7 * capacity_) return;
    const std::int64_t held = 7 * capacity_ / 10;
    const std::int64_t more = std::max(held / 4, std::min(held, kKeysInSmallTable));
    grow((std::max(keys, std::min(held + more, most_keys)) * 10 / 7) + 16);
  }

  /// Adds a slot for which there is room, without looking for its key.
  void insert(const Slot& slot) {
    fill(find(slot.key, [](const Slot&) { return false; }), slot);
  }

  /// Later slots move up, so that no marker is left to slow searches down.
  void erase(Slot& slot) {
    std::int64_t hole = &slot - slots();
    for (std::int64_t at = next(hole); slots()[at].used(); at = next(at)) {
      if (distance(home(slots()[at].key), at) < distance(hole, at)) continue;
      slots()[std::exchange(hole, at)] = slots()[at];
    }
    slots()[hole] = Slot{};
    --size_;
  }

  template <class Unwanted>
  void erase_if(const Unwanted& unwanted) {
    // From a free slot on, each slot that stays can only move toward its home.
    std::int64_t at = 0;
    while (slots()[at].used()) ++at;
    size_ = 0;
    for (std::int64_t left = capacity_; left > 0; --left, at = next(at)) {
      const Slot slot = std::exchange(slots()[at], Slot{});
      if (slot.used() && !unwanted(slot)) insert(slot);
    }
  }

  template <class Visit>
  void for_each(const Visit& visit) const {
    for (std::int64_t at = 0; at < capacity_; ++at) {
      if (slots()[at].used()) visit(slots()[at]);
    }
  }

 private:
  static constexpr auto kAny = [](const Slot&) { return true; };
  static constexpr std::int64_t kSlotsInAStretch = 1 << 17;
  static constexpr std::int64_t kCachedSlots = 2048;
  /// Up to here a table doubles: moving its keys often would cost more than the memory is worth.
  static constexpr std::int64_t kKeysInSmallTable = 1 << 17;

  ProbeTable(std::int64_t capacity, Buffer buffer)
      : buffer_(std::move(buffer)), capacity_(capacity) {}

  // In place, so that only the added pages are fresh. The slots gather at the end, and go back from
  // there in order. Each has moved further than its home, so none passes a slot that has yet to go.
  void grow(std::int64_t capacity) {
    std::vector<Slot> wrapped;  // Those that ran past the end would, so they go last.
    std::int64_t run = 0;
    for (; slots()[run].used(); ++run) {
      if (home(slots()[run].key) > run) wrapped.push_back(slots()[run]);
    }
    buffer_.grow(capacity * sizeof(Slot));
    buffer_.populate(capacity_ * sizeof(Slot), capacity * sizeof(Slot));
    Slot* const all = slots();
    for (std::int64_t at = 0; at < run; ++at) {
      if (home(all[at].key) > at) all[at] = Slot{};
    }
    Slot* first = all + capacity;
    for (std::int64_t at = capacity_ - 1; at >= 0; --at) {
      first[-1] = all[at];
      first -= static_cast<int>(all[at].used());
    }
    std::fill(all, first, Slot{});
    capacity_ = capacity;
    size_ = 0;
    for (Slot& slot : std::span(first, all + capacity)) insert(std::exchange(slot, Slot{}));
    for (const Slot& slot : wrapped) insert(slot);
  }

  static void fetch(const Slot* all, std::int64_t at, std::int64_t last) {
    __builtin_prefetch(all + at);
    __builtin_prefetch(all + std::min(at + 2, last));
    asm volatile("");  // GCC drops a call to a function that only prefetches.
  }
  [[nodiscard]] Slot* slots() const { return reinterpret_cast<Slot*>(buffer_.data()); }
  static std::int64_t home(std::uint64_t key, std::uint64_t capacity) {
    return static_cast<std::int64_t>((static_cast<__uint128_t>(mix64(key)) * capacity) >> 64);
  }
  [[nodiscard]] std::int64_t home(std::uint64_t key) const { return home(key, capacity_); }
  [[nodiscard]] std::int64_t next(std::int64_t at) const {
    return at + 1 == capacity_ ? 0 : at + 1;
  }
  [[nodiscard]] std::int64_t distance(std::int64_t from, std::int64_t to) const {
    return to >= from ? to - from : to + capacity_ - from;
  }
  [[nodiscard]] Slot& find_from(std::int64_t at, std::uint64_t key, const auto& matches) const {
    for (;; at = next(at)) {
      Slot& slot = slots()[at];
      if (!slot.used() || (slot.key == key && matches(slot))) return slot;
    }
  }

  Buffer buffer_;
  std::int64_t capacity_;
  std::int64_t size_ = 0;
};

}  // namespace hotrow
