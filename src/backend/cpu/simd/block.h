// A stretch of a row that is held in registers while many rows are added to it.
#pragma once

#include "backend/cpu/simd/formats.h"
#include "backend/cpu/simd/memory.h"

namespace hotrow::cpu::HOTROW_ISA {

/// `N` vectors from `column` on, of which the last has `last_count` lanes.
template <class Real, int N>
struct Block {
  std::int64_t column;
  int last_count;
  Vec<Real> sums[N];

  /// Prefetches this stretch of another row, whose elements have `kBits` bits.
  template <int kBits>
  HOTROW_INLINE void prefetch_from(const void* row) const {
    const std::byte* start = static_cast<const std::byte*>(row) + ((column * kBits) >> 3);
#pragma GCC unroll 8
    for (int at = 0; at <= (N - 1) * kLanes<Real> * kBits / 8; at += 64) prefetch(start + at);
  }

  /// Calls `body(sum, column, count)` on each vector.
  template <class Body>
  HOTROW_INLINE void each(const Body& body) {
#pragma GCC unroll 8
    for (int i = 0; i < N; ++i) {
      body(sums[i], column + (std::int64_t{i} * kLanes<Real>),
           i == N - 1 ? last_count : kLanes<Real>);
    }
  }
};

/// Calls `body(block)` on blocks of zeros that cover a row. Eight vectors leave registers free on
/// every instruction set.
template <class Real, int N = 8, class Body>
HOTROW_INLINE void for_each_block(std::int64_t width, const Body& body, std::int64_t column = 0) {
  constexpr std::int64_t kBeforeLast = std::int64_t{N - 1} * kLanes<Real>;
  for (; width - column > kBeforeLast; column += kBeforeLast + kLanes<Real>) {
    const auto last_count = min<std::int64_t>(width - column - kBeforeLast, kLanes<Real>);
    body(Block<Real, N>{column, static_cast<int>(last_count), {}});
    if (N < 8 && width - column <= kBeforeLast + kLanes<Real>) return;
  }
  if constexpr (N > 1) for_each_block<Real, N / 2>(width, body, column);
}

}  // namespace hotrow::cpu::HOTROW_ISA
