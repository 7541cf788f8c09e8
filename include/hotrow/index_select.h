// Gathering and summing along any dimension. `index` is `[n]` or `[n, 1]`; `dim` may be negative.
#pragma once

#include <cstdint>

#include "hotrow/context.h"
#include "hotrow/view.h"

namespace hotrow {

/// The shape of `index_select`'s result: that of `x`, with `n` along `dim`.
Shape index_select_shape(const ConstView& x, const ConstView& index, std::int64_t dim);

/// Copies the slices of `x` along `dim` that `index` names. Any element type.
void index_select(const Context& context, const ConstView& x, const ConstView& index,
                  std::int64_t dim, const View& out);

/// The shape of `index_select_grad`'s result: that of `grad`, with `size` along `dim`.
Shape index_select_grad_shape(const ConstView& grad, std::int64_t size, std::int64_t dim);

/// Sums the slices of `grad` into zeros. `out_is_zero` promises that `out` holds them already.
void index_select_grad(const Context& context, const ConstView& grad, const ConstView& index,
                       std::int64_t dim, const View& out, bool out_is_zero = false);

/// Adds slice `i` of `source` to slice `index[i]` of `target`, in the order given.
void index_add(const Context& context, const View& target, const ConstView& index,
               const ConstView& source, std::int64_t dim = 0);

}  // namespace hotrow
