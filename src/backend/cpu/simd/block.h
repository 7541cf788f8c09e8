// A stretch of a row that is held in registers while many rows are added to it.
#pragma once

#include "backend/cpu/simd/formats.h"
#include "backend/cpu/simd/memory.h"

namespace hotrow::cpu::HOTROW_ISA {

/// Eight vectors leave registers free on every instruction set.
inline constexpr int kBlockVectors = 8;

/// A row of up to 128 floats is best read whole, though AVX2 then keeps a few sums on the stack.
inline constexpr int kMostVectors = kVectorBytes == 32 ? 16 : 8;

/// `size` columns from `column` on, in `N` vectors. The last overlaps the one before it, so only
/// a block of one vector needs a mask.
template <class Real, int N>
struct Block {
  std::int64_t column;
  int size;

  static constexpr int kVectors = N;
  using Sums = Vec<Real>[N];

  /// Prefetches this stretch of another row, whose elements have `kBits` bits.
  template <int kBits>
  HOTROW_INLINE void prefetch_start(const void* row, bool is_far = false) const {
    const std::byte* start = displaced(row, (column * kBits) >> 3);
    constexpr int kBeforeLast = (N - 1) * kLanes<Real> * kBits / 8;
    if (is_far) {
#pragma GCC unroll 8
      for (int at = 0; at <= kBeforeLast; at += 64) prefetch_far(start + at);
    } else {
#pragma GCC unroll 8
      for (int at = 0; at <= kBeforeLast; at += 64) prefetch(start + at);
    }
  }

  /// The same, for a row that may start anywhere in a line.
  template <int kBits>
  HOTROW_INLINE void prefetch_from(const void* row) const {
    prefetch_start<kBits>(row);
    prefetch(displaced(row, (((column + size) * kBits) >> 3) - 1));
  }

  /// Calls `body(sum, column, count)` on each vector.
  template <class Body>
  HOTROW_INLINE void each(Sums& sums, const Body& body) const {
    if constexpr (N == 1) {
      body(sums[0], column, size);
    } else {
#pragma GCC unroll 16
      for (int i = 0; i < N; ++i) {
        body(sums[i], column + (i < N - 1 ? i * kLanes<Real> : size - kLanes<Real>), kLanes<Real>);
      }
    }
  }
};

/// Calls `body(block)` on the one block that holds a row of at most `kMostVectors` vectors.
template <class Real, int N = kMostVectors, class Body>
HOTROW_INLINE void visit_block(std::int64_t width, const Body& body) {
  if (width > std::int64_t{N - 1} * kLanes<Real>) {
    body(Block<Real, N>{0, static_cast<int>(width)});
  } else if constexpr (N > 1) {
    visit_block<Real, N - 1>(width, body);
  }
}

/// Calls `body(block)` on blocks that cover a row of any width, and do not overlap.
template <class Real, int N = kBlockVectors, class Body>
HOTROW_INLINE void for_each_block(std::int64_t width, const Body& body, std::int64_t column = 0) {
  constexpr std::int64_t kSize = std::int64_t{N} * kLanes<Real>;
  for (; width - column > kSize - kLanes<Real>; column += kSize) {
    body(Block<Real, N>{column, static_cast<int>(min(width - column, kSize))});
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
