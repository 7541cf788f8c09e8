// The step of a radix sort.
#pragma once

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

/// One stable pass of a radix sort, on `bits` bits from `shift` up, of `entry(0..count)`.
template <class Entry>
void radix_pass(Entry entry, std::int64_t count, int shift, int bits, int workers,
                std::uint64_t* out) {
  const std::int64_t digits = std::int64_t{1} << bits;
  const Scratch<std::int64_t> counts(digits * workers);
  const auto digit_of = [=](std::uint64_t value) { return (value >> shift) & (digits - 1); };

  for_each_part(count, workers, [=, &counts](auto part, auto begin, auto end) {
    std::int64_t* __restrict mine = counts.data() + (part * digits);
    std::fill_n(mine, digits, 0);
    for (std::int64_t i = begin; i < end; ++i) ++mine[digit_of(entry(i))];
  });
  std::int64_t total = 0;
  for (std::int64_t digit = 0; digit < digits; ++digit) {
    for (int part = 0; part < workers; ++part) {
      total += std::exchange(counts[(part * digits) + digit], total);
    }
  }
  for_each_part(count, workers, [=, &counts](auto part, auto begin, auto end) {
    // Local copies, which the stores cannot alias.
    const auto my_entry = entry;
    const auto my_digit = digit_of;
    std::uint64_t* to = out;
    const std::int64_t last = count - 1;
    std::int64_t* next = counts.data() + (part * digits);
    for (std::int64_t i = begin; i < end; ++i) {
      const std::uint64_t value = my_entry(i);
      const std::int64_t at = next[my_digit(value)]++;
      __builtin_prefetch(to + std::min(at + 16, last));
      to[at] = value;
    }
  });
}

}  // namespace hotrow::cpu
