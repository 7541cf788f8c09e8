// The step of a radix sort.
#pragma once

#include <cstdint>
#include <functional>

#include "backend/cpu/stages.h"
#include "runtime/memory.h"
#include "runtime/parallel.h"

namespace hotrow::cpu {

/// Calls `body(part, begin, end)` on `parts` even pieces of `[0, count)`, each on its own thread.
template <class Body>
void for_each_part(std::int64_t count, int parts, const Body& body) {
  parallel_tasks(parts, parts, [&](std::int64_t part, int) {
    body(part, count * part / parts, count * (part + 1) / parts);
  });
}

/// Where one part's entries of each digit go. Each part adds up `counts` for itself, as one thread
/// would keep the others waiting. `later` is scratch.
inline void find_places(const std::int64_t* counts, std::int64_t digits, std::int64_t parts,
                        std::int64_t part, std::int64_t* places, std::int64_t* later) {
  std::fill_n(places, digits, 0);
  std::fill_n(later, digits, 0);
  for (std::int64_t other = 0; other < parts; ++other) {
    std::int64_t* sums = other < part ? places : later;
    std::transform(sums, sums + digits, counts + (other * digits), sums, std::plus());
  }
  for (std::int64_t digit = 0, total = 0; digit < digits; ++digit) {
    places[digit] += total;
    total = places[digit] + later[digit];
  }
}

/// One stable pass of a radix sort, on `bits` bits from `shift` up, of `entry(0..count)`.
template <class Entry>
void radix_pass(Entry entry, std::int64_t count, int shift, int bits, int workers,
                std::uint64_t* out) {
  const std::int64_t digits = std::int64_t{1} << bits;
  const Scratch<std::int64_t> counts(3 * digits * workers);
  const auto digit_of = [=](std::uint64_t value) { return (value >> shift) & (digits - 1); };
  for_each_part(count, workers, [&](auto part, auto begin, auto end) {
    std::int64_t* mine = counts.data() + (part * digits);
    std::fill_n(mine, digits, 0);
    in_stages(
        begin, end, [=](std::int64_t i) { return digit_of(entry(i)); },
        [=](std::uint64_t digit) { ++mine[digit]; });
  });
  for_each_part(count, workers, [&](auto part, auto begin, auto end) {
    std::int64_t* next = counts.data() + ((workers + (2 * part)) * digits);
    find_places(counts.data(), digits, workers, part, next, next + digits);
    in_stages(
        begin, end, entry,
        [=](std::uint64_t value) { return std::pair(next[digit_of(value)]++, value); },
        [=](auto placed) {
          __builtin_prefetch(out + std::min(placed.first + 8, count));
          out[placed.first] = placed.second;
        });
  });
}

}  // namespace hotrow::cpu
