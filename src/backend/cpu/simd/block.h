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

  using Sums = Vec<Real>[N];

  /// Prefetches this stretch of another row, whose elements have `kBits` bits, and `extra` bytes.
  template <int kBits>
  HOTROW_INLINE void prefetch_from(const void* row, std::int64_t extra = 0) const {
    const std::byte* start = displaced(row, (column * kBits) >> 3);
    constexpr int kBeforeLast = (N - 1) * kLanes<Real> * kBits / 8;
    // The CPU brings a line's neighbour along, and has few slots for the lines that we ask for.
    constexpr int kStep = kBeforeLast < 128 ? 64 : 128;
#pragma GCC unroll 4
    for (int at = 0; at <= kBeforeLast; at += kStep) prefetch(start + at);
    prefetch(start + kBeforeLast + ((last_count * kBits) >> 3) + extra - 1);
  }

  /// Calls `body(sum, column, count)` on each vector.
  template <class Body>
  HOTROW_INLINE void each(Sums& sums, const Body& body) const {
#pragma GCC unroll 8
    for (int i = 0; i < N; ++i) {
      body(sums[i], column + (std::int64_t{i} * kLanes<Real>),
           i == N - 1 ? last_count : kLanes<Real>);
    }
  }
};

/// Calls `body(block)` on blocks that cover a row. Eight vectors leave registers free on every
/// instruction set.
template <class Real, int N = 8, class Body>
HOTROW_INLINE void for_each_block(std::int64_t width, const Body& body, std::int64_t column = 0) {
  constexpr std::int64_t kBeforeLast = std::int64_t{N - 1} * kLanes<Real>;
  for (; width - column > kBeforeLast; column += kBeforeLast + kLanes<Real>) {
    const auto last_count = min<std::int64_t>(width - column - kBeforeLast, kLanes<Real>);
    body(Block<Real, N>{column, static_cast<int>(last_count)});
  }
  if constexpr (N > 1) for_each_block<Real, N / 2>(width, body, column);
}

/// Calls `body(begin, end, block)` for a few sums at a time: the choice of block is then outside
/// the hot loop, and a row's next block is still in the cache.
template <class Real, class Body>
HOTROW_INLINE void for_each_strip(std::int64_t first, std::int64_t last, std::int64_t width,
                                  const Body& body) {
  constexpr std::int64_t kStrip = 32;
  for (std::int64_t begin = first; begin < last; begin += kStrip) {
    for_each_block<Real>(width,
                         [&](const auto& block) { body(begin, min(begin + kStrip, last), block); });
  }
}

}  // namespace hotrow::cpu::HOTROW_ISA
