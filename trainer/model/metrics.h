// How good a model's scores are.
#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <utility>
#include <vector>

#include "trainer/model/loss.h"

namespace hotrow::trainer {

/// The loss and the ranking of many scores. Ranks are exact for two million. Past that, scores that
/// agree to three digits count as ties, so that memory does not grow.
class Metrics {
 public:
  /// Rows with one score.
  struct Run {
    float score;
    double rows;
    double targets;  ///< Their sum.
  };

  explicit Metrics(const Loss& loss) : loss_(loss) {}

  void add(std::span<const float> scores, std::span<const double> labels);

  [[nodiscard]] std::int64_t rows() const { return rows_; }
  [[nodiscard]] double mean_loss() const { return total_ / static_cast<double>(rows_); }
  /// That of always giving the prior.
  [[nodiscard]] double constant_loss() const { return constant_ / static_cast<double>(rows_); }
  /// For two classes. A tie counts as half. There is none unless both classes were seen.
  std::optional<double> auc();
  /// From the lowest score.
  const std::vector<Run>& runs();

 private:
  Loss loss_;
  std::int64_t rows_ = 0;
  double total_ = 0;
  double constant_ = 0;
  std::vector<std::pair<float, float>> unsorted_;  // Scores and targets.
  std::vector<Run> runs_;
};

}  // namespace hotrow::trainer
