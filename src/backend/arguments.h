// What the operators hand to a back end.
#pragma once

#include <cstdint>
#include <span>

#include "common/optimizers.h"
#include "common/terms.h"
#include "hotrow/view.h"

namespace hotrow {

using Ids = std::span<const std::int64_t>;

/// A gradient: term `i` goes to row `ids[i]`, unless that is `skip`.
struct RowTerms {
  Ids ids = {};
  Terms terms = {};
  std::int64_t skip = kNoId;
};

/// A `[outer, size, inner]` array, whose middle dimension the ids index.
struct Slabs {
  std::byte* data;
  DType dtype;  ///< The terms' own, or a 16-bit type for float32 terms
  std::int64_t outer;
  std::int64_t size;
};

/// What the rows of a sum start from.
enum class Start : std::uint8_t { kTarget, kZero };

/// Where the distinct rows of a gradient go.
struct Merged {
  std::int64_t* rows;
  std::byte* sums;
  DType dtype;               ///< As for `Slabs`
  double* counts = nullptr;  ///< How many ids each row had, if wanted
};

struct TableUpdate {
  std::byte* weights;
  DType dtype;
  std::int64_t height;
  RowTerms gradient;
  Update update;
};

/// One feature of a batch of bags.
struct Feature {
  const ConstView* table;  ///< Any strides
  int bits;                ///< 8 or 4 for packed rows, else 0
  std::int64_t width;
  std::int64_t skip;
  std::int64_t column;  ///< Where its part of a pooled row starts
};

/// Where a feature's ids go, once the ids of each table lie together.
struct Placement {
  std::int64_t table_start;
  std::int64_t in_table;
};

/// The arrays of `Terms`, for all tables, to be filled. Null ones are not wanted.
struct Spread {
  std::int64_t* ids;
  std::int64_t* offsets;
  std::byte* scales;
  std::int64_t* winners;
  DType dtype;             ///< Of the scales
  std::int64_t row_pitch;  ///< Elements in a pooled row
};

}  // namespace hotrow
