// What a new row starts as.
#pragma once

#include <cstddef>
#include <cstdint>

#include "hotrow/dtype.h"

namespace hotrow {

/// Weights are uniform within `scale` of 0, and depend on the seed, the row and the column alone.
struct FreshRows {
  std::byte* weights;
  DType dtype;
  std::int64_t width;
  float scale;
  std::uint64_t seed;
  float* moments;
  std::int64_t moment_width;
  float moment;
  double* counter;  ///< Null without a counter
  std::int64_t* prev_iter;
  std::int32_t* stamps = nullptr;  ///< As in `Update`
  std::int32_t stamp = 0;
};

}  // namespace hotrow
