// Checked bags, as back ends see them.
#pragma once

#include <cstdint>

#include "common/portable.h"
#include "hotrow/pooling.h"

namespace hotrow {

/// Bags, feature by feature: bag `b` of feature `f` is number `f * batch + b`.
struct BagList {
  const std::int64_t* ids = nullptr;
  const std::int64_t* offsets = nullptr;
  const void* weights = nullptr;  ///< Of the type that sums use. Null means 1
  std::int64_t batch = 0;
  Pooling mode = Pooling::kSum;
};

/// For a maximum of numbers or of vectors: a NaN wins, and among equals the one already there.
template <class V>
HOTROW_INLINE auto beats(V value, V best) {
  return (value > best) | ((value != value) & (best == best));  // NOLINT(misc-redundant-expression)
}

/// The bytes of a packed row that follow its codes: the scale and the bias.
HOTROW_INLINE constexpr std::int64_t trailer_bytes(int bits) { return bits == 8 ? 8 : 4; }

}  // namespace hotrow
