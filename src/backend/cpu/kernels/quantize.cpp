// Every step is in float32 and in PyTorch's order, so that the bytes are the same.
#include "backend/cpu/kernels/kernels.h"
#include "backend/cpu/simd/formats.h"

namespace hotrow::cpu::HOTROW_ISA {
namespace {

/// Stores `value` as a float16, and returns what was stored.
float store_half(std::byte* to, float value) {
  store<Float16>(to, splat(value), 1);
  return load<Float16>(to, 1)[0];
}

}  // namespace

void pack_row(const float* values, std::int64_t width, int bits, std::byte* out) {
  const Floats start = splat(width > 0 ? values[0] : 0.0F);
  Floats lowest = start;
  Floats highest = start;
  for_each_vector<float>(width, [&](std::int64_t at, int lanes) {
    const Floats v = iota<std::int32_t>() < lanes ? load<float>(values + at, lanes) : start;
    lowest = min(lowest, v);
    highest = max(highest, v);
  });
  auto* __restrict codes = reinterpret_cast<std::uint8_t*>(out);

  if (bits == 8) {
    const float bias = reduce_min(lowest);
    const float range = reduce_max(highest) - bias;
    const float inverse = 255 / (range + 1e-8F);
    for (std::int64_t i = 0; i < width; ++i) codes[i] = code_of(values[i], bias, inverse, 255);
    write(codes + width, range / 255);
    write(codes + width + 4, bias);
    return;
  }
  std::byte trailer[4];
  const float bias = store_half(trailer + 2, reduce_min(lowest));
  float scale = store_half(trailer, (reduce_max(highest) - bias) / 15);
  if (scale == 0) scale = store_half(trailer, 1);
  const float inverse = 1 / scale;
  for (std::int64_t i = 0; i < width / 2; ++i) {
    codes[i] = code_of(values[2 * i], bias, inverse, 15) |
               (code_of(values[(2 * i) + 1], bias, inverse, 15) << 4);
  }
  write(codes + (width / 2), read<std::uint32_t>(trailer));
}

}  // namespace hotrow::cpu::HOTROW_ISA
