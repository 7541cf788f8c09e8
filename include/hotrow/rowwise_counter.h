// How hot each row is.
#pragma once

#include <cstdint>

#include "hotrow/context.h"
#include "hotrow/view.h"

namespace hotrow {

/// A count with exponential decay, in place on `prev_iter` (int64) and `counter` (float64).
/// For each `i` in `indices`, in order:
///
///     counter[i]   = 1 + counter[i] * 2^(-max(0, iteration - prev_iter[i]) / halflife)
///     prev_iter[i] = max(iteration, prev_iter[i])
///
/// With `halflife <= 0` nothing changes, and the indices are not read.
void rowwise_counter(const Context& context, const View& prev_iter, const View& counter,
                     const ConstView& indices, std::int64_t iteration, double halflife);

}  // namespace hotrow
