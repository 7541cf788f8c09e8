// First weights that depend on a row's key, and not on where or when the row is made.
#pragma once

#include <algorithm>
#include <cstdint>
#include <span>

#include "hotrow/view.h"

namespace hotrow {

/// Normal values with the deviation `scale`, of any float type. It allocates nothing.
void draw_normal_row(std::uint64_t key, std::uint64_t seed, float scale, const View& row);

/// A row of `width` for each key.
void draw_normal_rows(std::span<const std::int64_t> keys, std::int64_t width, std::uint64_t seed,
                      float scale, float* out);

inline std::int64_t normal_rows_for_a_thread(std::int64_t width) {
  return 1 + (4096 / std::max<std::int64_t>(width, 1));
}

}  // namespace hotrow
