// Row-wise Adagrad on arrays that the caller owns.
#pragma once

#include <cstdint>
#include <optional>

#include "hotrow/context.h"
#include "hotrow/sparse_rows.h"
#include "hotrow/view.h"

namespace hotrow {

struct RowwiseAdagradOptions {
  double lr = 0.01;
  double eps = 1e-8;
  double weight_decay = 0;
  /// The float64 `[rows]` counts of `rowwise_counter`, which are only read. Needs `halflife`.
  std::optional<ConstView> counter = std::nullopt;
  std::optional<double> halflife = std::nullopt;
  /// Seeds the stochastic rounding of a 16-bit table, together with each row's moment.
  std::uint64_t seed = 0;
};

/// Updates the rows that `grad` names, with `g` the sum of a row's gradients:
///
///     g += weight_decay * f * w;  moment += mean(g * g);  w -= lr * g / (sqrt(moment) + eps)
///
/// `f` is `halflife / counter[row]`, or 1 without a count. `moment` is float32 `[rows]`.
void rowwise_adagrad(const Context& context, const View& table, const View& moment,
                     const SparseRows& grad, const RowwiseAdagradOptions& options);

}  // namespace hotrow
