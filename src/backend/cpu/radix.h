// The step of a radix sort.
#pragma once

#include <array>
#include <bit>
#include <cstdint>
#include <utility>

#include "runtime/memory.h"
#include "runtime/parallel.h"

namespace hotrow::cpu {

inline int bits_for(std::int64_t value) {
  return static_cast<int>(std::bit_width(static_cast<std::uint64_t>(value)));
}

/// Calls `body(part, begin, end)` on `parts` even pieces of `[0, count)`, each on its own thread.
template <class Body>
void for_each_part(std::int64_t count, int parts, const Body& body) {
  parallel_tasks(parts, parts, [&](std::int64_t part, int) {
    body(part, count * part / parts, count * (part + 1) / parts);
  });
}

/// Calls `body(entries)` on arrays of the entries from `begin` to `end`. They are read a few at a
/// time, since the CPU holds a load back until it knows where the stores before it went.
template <class Entry, class Body>
void for_each_batch(const Entry entry, std::int64_t begin, std::int64_t end, const Body body) {
  for (; begin + 4 <= end; begin += 4) {
    body(std::array{entry(begin), entry(begin + 1), entry(begin + 2), entry(begin + 3)});
  }
  for (; begin < end; ++begin) body(std::array{entry(begin)});
}

/// One stable pass of a radix sort, on `bits` bits from `shift` up, of `entry(0..count)`.
template <class Entry>
void radix_pass(Entry entry, std::int64_t count, int shift, int bits, int workers,
                std::uint64_t* out) {
  const std::int64_t digits = std::int64_t{1} << bits;
  const Scratch<std::int64_t> counts(digits * workers);
  const auto digit_of = [=](std::uint64_t value) { return (value >> shift) & (digits - 1); };
  for_each_part(count, workers, [&](auto part, auto begin, auto end) {
    std::int64_t* mine = counts.data() + (part * digits);
    std::fill_n(mine, digits, 0);
    for_each_batch(entry, begin, end, [=](const auto values) {
      for (const std::uint64_t value : values) ++mine[digit_of(value)];
    });
  });
  std::int64_t total = 0;
  for (std::int64_t digit = 0; digit < digits; ++digit) {
    for (int part = 0; part < workers; ++part) {
      total += std::exchange(counts[(part * digits) + digit], total);
    }
  }
  for_each_part(count, workers, [&](auto part, auto begin, auto end) {
    std::int64_t* next = counts.data() + (part * digits);
    for_each_batch(entry, begin, end, [=](const auto values) {
      auto places = values;
      for (std::uint64_t& place : places) place = next[digit_of(place)]++;
      for (std::size_t k = 0; k < values.size(); ++k) {
        __builtin_prefetch(out + std::min<std::uint64_t>(places[k] + 8, count));
        out[places[k]] = values[k];
      }
    });
  });
}

}  // namespace hotrow::cpu
