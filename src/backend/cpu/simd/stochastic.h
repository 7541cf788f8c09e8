// Stochastic rounding: updates too small for a 16-bit weight still move it, on average.
#pragma once

#include "backend/cpu/simd/formats.h"
#include "common/noise.h"

namespace hotrow::cpu::HOTROW_ISA {

HOTROW_INLINE Words noise(std::uint64_t key, std::int64_t column) {
  return noise_at(key, iota<std::uint32_t>() + static_cast<std::uint32_t>(column));
}

/// One of the two neighbours that the format holds exactly; the nearer is the likelier.
HOTROW_INLINE Floats round_randomly(Floats values, Words random, BFloat16 /*format*/) {
  const auto bits = bit_cast<Words>(values);
  const auto rounded = bit_cast<Floats>((bits + (random >> 16)) & 0xFFFF0000);
  return (bits & 0x7FFFFFFF) < 0x7F7F0000 ? rounded : values;
}

HOTROW_INLINE Floats round_randomly(Floats values, Words random, Float16 /*format*/) {
  const auto bits = bit_cast<Words>(values);
  const auto size = bit_cast<Floats>(bits & 0x7FFFFFFF);
  const auto in_range = size < 65504.0F;
  // The gap between neighbours: 2^-10 of the leading bit, and 2^-24 among the subnormals.
  const Words gap = max(bits & 0x7F800000, splat<std::uint32_t>(113U << 23)) - (10U << 23);
  const Floats gaps = (in_range ? size : Floats{}) * bit_cast<Floats>((254U << 23) - gap);
  const Floats lift = convert_lanes<float>(bit_cast<Vec<std::int32_t>>(random >> 19)) * 0x1p-13F;
  const Floats whole = convert_lanes<float>(convert_lanes<std::int32_t>(gaps + lift));
  const Words rounded = bit_cast<Words>(whole * bit_cast<Floats>(gap)) | (bits & 0x80000000);
  return in_range ? bit_cast<Floats>(rounded) : values;
}

}  // namespace hotrow::cpu::HOTROW_ISA
