#include "tables/normal_rows.h"

#include <array>
#include <cmath>
#include <numbers>

#include "backend/backend.h"
#include "common/hash.h"
#include "runtime/parallel.h"

namespace hotrow {

void draw_normal_row(std::uint64_t key, std::uint64_t seed, float scale, const View& row) {
  constexpr std::int64_t kPiece = 256;
  const std::uint64_t stream = mix64(seed, key);
  std::array<float, kPiece> values;
  for (std::int64_t first = 0; first < row.size(); first += kPiece) {
    const std::int64_t count = std::min(kPiece, row.size() - first);
    // The Box-Muller transform: each 64 random bits give two values.
    for (std::int64_t at = 0; at < count; at += 2) {
      const std::uint64_t bits = mix64(stream, first + at);
      const float uniform = static_cast<float>((bits >> 32) + 1) * 0x1p-32F;
      const float radius = scale * std::sqrt(-2 * std::log(uniform));
      const float angle =
          static_cast<float>(bits & 0xFFFFFF) * (std::numbers::pi_v<float> * 0x1p-23F);
      values[at] = radius * std::cos(angle);
      values[at + 1] = radius * std::sin(angle);
    }
    host_backend().convert({values.data(), {count}},
                           {row.data() + (first * size_of(row.dtype())), row.dtype(), {count}});
  }
}

void draw_normal_rows(std::span<const std::int64_t> keys, std::int64_t width, std::uint64_t seed,
                      float scale, float* out) {
  parallel_for(std::ssize(keys), normal_rows_for_a_thread(width), [&](auto begin, auto end) {
    for (auto i = begin; i < end; ++i)
      draw_normal_row(keys[i], seed, scale, {out + (i * width), {width}});
  });
}

}  // namespace hotrow
