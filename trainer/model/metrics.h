// How good a model's scores are.
#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <vector>

#include "trainer/model/loss.h"

namespace hotrow::trainer {

/// The loss and the ranking of many scores. Ranks are exact for two million. Past that, scores that
/// agree to three digits count as ties, so that memory does not grow. With many classes, what is
/// ranked is the probability of the likeliest, and the target is whether it was the right one.
class Metrics {
 public:
  /// Rows with one score.
  struct Run {
    float score;
    double rows;     ///< The sum of their weights.
    double targets;  ///< Their weighted sum.
  };
  /// The weight of the rows that have a class, that were given it, and both.
  struct ClassCounts {
    double actual = 0;
    double predicted = 0;
    double correct = 0;
  };

  explicit Metrics(const Loss& loss);

  /// `weights` may be empty.
  void add(std::span<const float> scores, std::span<const double> labels,
           std::span<const float> weights);

  [[nodiscard]] std::int64_t rows() const { return rows_; }
  [[nodiscard]] double mean_loss() const { return total_ / weight_; }
  /// That of always giving the prior.
  [[nodiscard]] double constant_loss() const { return constant_ / weight_; }
  /// For two classes. A tie counts as half. There is none unless both classes were seen.
  std::optional<double> auc();
  /// From the lowest score.
  const std::vector<Run>& runs();
  /// Empty unless there are many classes.
  [[nodiscard]] const std::vector<ClassCounts>& classes() const { return classes_; }

 private:
  struct Example {
    float score;
    float target;
    float weight;
  };

  Example count_likeliest(std::span<const float> scores, float target, float weight);

  Loss loss_;
  std::int64_t rows_ = 0;
  double weight_ = 0;
  double total_ = 0;
  double constant_ = 0;
  std::vector<ClassCounts> classes_;
  std::vector<Example> unsorted_;
  std::vector<Run> runs_;
};

}  // namespace hotrow::trainer
