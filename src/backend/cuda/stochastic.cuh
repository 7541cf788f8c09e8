// Stochastic rounding: updates too small for a 16-bit weight still move it, on average.
#pragma once

#include "backend/cuda/formats.cuh"
#include "common/noise.h"

namespace hotrow::cuda {

/// One of the two neighbours that the 16-bit type holds exactly; the nearer is the likelier.
template <class T>
__device__ float round_randomly(float value, std::uint32_t random) {
  const std::uint32_t bits = __float_as_uint(value);
  const std::uint32_t size = bits & 0x7FFFFFFF;
  if (std::is_same_v<T, BFloat16>) {
    return size < 0x7F7F0000 ? __uint_as_float((bits + (random >> 16)) & 0xFFFF0000) : value;
  }
  if (!(__uint_as_float(size) < 65504.0F)) return value;
  // The gap between neighbours: 2^-10 of the leading bit, and 2^-24 among the subnormals.
  const std::uint32_t exponent = size >> 23 < 113 ? 113 : size >> 23;
  const float gap = __uint_as_float((exponent - 10) << 23);
  const float inverse = __uint_as_float((264 - exponent) << 23);  // Exact, and spares a division
  const float lift = static_cast<float>(random >> 19) * 0x1p-13F;
  return copysignf(floorf((__uint_as_float(size) * inverse) + lift) * gap, value);
}

}  // namespace hotrow::cuda
