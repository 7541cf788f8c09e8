// The settings of a sparse optimiser.
#pragma once

#include <map>
#include <optional>
#include <string>

namespace hotrow {

/// Scales a row's gradient down to the norm `n * max(ratio * norm(w), floor)`, where `n` is how
/// often the row occurs in the batch.
struct CowClip {
  double ratio = 1;
  double floor = 1e-5;
};

/// Visits only the rows in a batch, sums a row's gradients first, and keeps float32 moments.
struct Optimizer {
  /// "sgd", "adagrad", "rowwise_adagrad" and "adam" leave all other rows as they are. Under
  /// "adamw", "momentum" and "dense_sgd" those move as a dense update would move them, and catch up
  /// when they are next read.
  std::string rule = "rowwise_adagrad";
  /// The same default for every rule; Adam usually wants 0.001.
  double lr = 0.01;
  /// By default 1e-10 for Adagrad, else 1e-8.
  std::optional<double> eps = std::nullopt;
  double weight_decay = 0;
  /// Adam's.
  double beta1 = 0.9;
  double beta2 = 0.999;
  /// What the moments of a new row start at.
  double initial_accumulator_value = 0;
  /// Turns the row counter on. Row-wise Adagrad then scales its decay by `halflife / count`.
  std::optional<double> halflife = std::nullopt;
  std::optional<CowClip> cowclip = std::nullopt;
  /// The rule's own settings: "momentum" has "momentum" (0.9), "dampening" and "nesterov" (0 or 1).
  std::map<std::string, double> own = {};
};

}  // namespace hotrow
