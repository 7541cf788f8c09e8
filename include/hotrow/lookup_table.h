// Gathering rows of a table, and the gradient of that.
#pragma once

#include <cstdint>
#include <optional>

#include "hotrow/context.h"
#include "hotrow/view.h"

namespace hotrow {

/// The shape of `lookup_table`'s result: `ids.shape() + [width]`.
Shape lookup_table_shape(const ConstView& table, const ConstView& ids);

/// `out[i] = table[ids[i]]`, for a `[rows, width]` table of any element type.
void lookup_table(const Context& context, const ConstView& table, const ConstView& ids,
                  const View& out);

struct GradOptions {
  /// Entries with this id are dropped. -1 is the last row.
  std::optional<std::int64_t> padding_idx = std::nullopt;
  /// A promise that a dense `out` already holds zeros, so that other rows need no visit.
  bool out_is_zero = false;
};

/// The shape of the dense gradient: `[rows, width]`.
Shape lookup_table_grad_shape(const ConstView& grad, const ConstView& ids, std::int64_t rows);

/// The table's gradient: each row of `out` is the sum of the rows of `grad` that have its id.
void lookup_table_grad(const Context& context, const ConstView& grad, const ConstView& ids,
                       const View& out, const GradOptions& options = {});

/// The same gradient as the ids in their given order and their rows, written to the start of
/// `out_rows` (int64 `[n]`) and `out_values` (`[n, width]`). Returns how many were kept.
std::int64_t lookup_table_sparse_grad(const Context& context, const ConstView& grad,
                                      const ConstView& ids, std::int64_t rows, const View& out_rows,
                                      const View& out_values, const GradOptions& options = {});

}  // namespace hotrow
