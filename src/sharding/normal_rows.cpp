#include "sharding/normal_rows.h"

#include <algorithm>
#include <cmath>
#include <numbers>

#include "common/hash.h"
#include "runtime/parallel.h"

namespace hotrow {
namespace {

constexpr std::int64_t kValuesForAThread = 4096;

/// The Box-Muller transform: each 64 random bits give two values.
void draw_row(std::uint64_t stream, std::int64_t width, float* row) {
  for (std::int64_t column = 0; column < width; column += 2) {
    const std::uint64_t bits = mix64(stream, column);
    const float uniform = static_cast<float>((bits >> 32) + 1) * 0x1p-32F;
    const float radius = std::sqrt(-2 * std::log(uniform));
    const float angle =
        static_cast<float>(bits & 0xFFFFFF) * (std::numbers::pi_v<float> * 0x1p-23F);
    const float cosine = std::cos(angle);
    const float sine = std::sin(angle);
    row[column] = radius * cosine;
    if (column + 1 < width) row[column + 1] = radius * sine;
  }
}

}  // namespace

void draw_normal_rows(std::span<const std::int64_t> keys, std::int64_t width, std::uint64_t seed,
                      float* out) {
  const std::int64_t grain = 1 + (kValuesForAThread / std::max<std::int64_t>(width, 1));
  parallel_for(std::ssize(keys), grain, [&](std::int64_t begin, std::int64_t end) {
    for (auto i = begin; i < end; ++i) draw_row(mix64(seed, keys[i]), width, out + (i * width));
  });
}

}  // namespace hotrow
