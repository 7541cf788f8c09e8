// What a gradient adds to the rows of a table.
#pragma once

#include <cstddef>
#include <cstdint>

#include "hotrow/dtype.h"

namespace hotrow {

/// One gradient row, of `width` elements, for each position in a list of ids. Bags point many
/// positions at one row, so no array of ids × width is formed.
struct Addends {
  const std::byte* data = nullptr;
  DType dtype = DType::kFloat32;
  std::int64_t width = 0;
  /// Where each position's row starts, in elements. Null means `position * width`.
  const std::int64_t* offsets = nullptr;
  std::int64_t offset_limit = 0;  ///< Every offset is below this
  std::int64_t offset_unit = 0;   ///< And a multiple of this
  /// A factor for each position, of the type that sums use. Null means 1.
  const void* scales = nullptr;
  /// Laid out like `data`: an element counts only for the position that is named here.
  const std::int64_t* winners = nullptr;
  /// How many ids each position stands for, to the counter and to CowClip. Null means 1.
  const double* times = nullptr;
};

/// No id has this value, so it stands for "no padding".
inline constexpr std::int64_t kNoId = -1;

}  // namespace hotrow
