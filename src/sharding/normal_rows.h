// First weights that do not depend on where a row is kept.
#pragma once

#include <cstdint>
#include <span>

namespace hotrow {

/// One row of `width` standard normal values for each key. It depends on the seed and the key
/// alone.
void draw_normal_rows(std::span<const std::int64_t> keys, std::int64_t width, std::uint64_t seed,
                      float* out);

}  // namespace hotrow
