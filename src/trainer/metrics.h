// How good a binary classifier's scores are.
#pragma once

#include <cmath>
#include <cstdint>
#include <optional>
#include <span>
#include <vector>

namespace hotrow::trainer {

inline double sigmoid(double logit) { return 1 / (1 + std::exp(-logit)); }

/// Of one row, whose label is 0 or 1.
double log_loss(double logit, double label);

/// Keeps four bytes for each row, which makes the AUC exact.
class Metrics {
 public:
  void add(std::span<const float> logits, std::span<const float> labels);

  [[nodiscard]] std::int64_t rows() const { return positives() + std::ssize(negatives_); }
  [[nodiscard]] std::int64_t positives() const { return std::ssize(positives_); }
  [[nodiscard]] double logloss() const { return loss_ / static_cast<double>(rows()); }
  /// A tie counts as half. There is none unless both classes were seen.
  std::optional<double> auc();

 private:
  double loss_ = 0;
  std::vector<float> positives_;
  std::vector<float> negatives_;
};

}  // namespace hotrow::trainer
