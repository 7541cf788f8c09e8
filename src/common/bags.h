// Checked bags, as back ends see them.
#pragma once

#include <cstdint>

#include "common/portable.h"
#include "hotrow/pooling.h"

namespace hotrow {

/// Bags, feature by feature: bag `b` of feature `f` is number `f * batch + b`.
struct BagList {
  const std::int64_t* ids = nullptr;
  std::int64_t id_count = 0;
  const std::int64_t* offsets = nullptr;
  const void* weights = nullptr;  ///< Of the type that sums use. Null means 1
  std::int64_t batch = 0;
};

/// For a maximum of numbers or of vectors: a NaN wins, and among equals the one already there.
template <class V>
HOTROW_INLINE auto beats(V value, V best) {
  return (value > best) | ((value != value) & (best == best));  // NOLINT(misc-redundant-expression)
}

/// The bytes of a packed row that follow its codes: the scale and the bias.
HOTROW_INLINE constexpr std::int64_t trailer_bytes(int bits) { return bits == 8 ? 8 : 4; }

/// A value's code in a packed row. Every step is PyTorch's, so that the bytes are the same.
HOTROW_INLINE std::uint8_t code_of(float value, float bias, float inverse_scale, float highest) {
  const float scaled = (value - bias) * inverse_scale;
  const float code = scaled < 0 ? 0 : (highest < scaled ? highest : scaled);
  // Beside 2^23, a float has no fraction: the sum is rounded to the nearest even whole number.
  return static_cast<std::uint8_t>(__builtin_bit_cast(std::uint32_t, code + 0x1p23F));
}

}  // namespace hotrow
