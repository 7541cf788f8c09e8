// A gradient that names its rows.
#pragma once

#include <cstdint>

#include "hotrow/context.h"
#include "hotrow/view.h"

namespace hotrow {

/// Some rows of a `[height, width]` matrix. A row that is listed twice counts as the sum.
struct SparseRows {
  ConstView rows;    ///< `[n]` ids
  ConstView values;  ///< `[n, width]`
  std::int64_t height = 0;
};

/// Sorts the rows and sums repeated ones, into the start of `rows` (int64 `[n]`) and `values`
/// (`[n, width]`). Returns the number of distinct rows.
std::int64_t merge_rows(const Context& context, const SparseRows& sparse, const View& rows,
                        const View& values);

/// `[height, width]`.
Shape to_dense_shape(const SparseRows& sparse);

/// Writes the whole matrix. `out_is_zero` is a promise that `out` already holds zeros.
void to_dense(const Context& context, const SparseRows& sparse, const View& out,
              bool out_is_zero = false);

}  // namespace hotrow
