// The loss of each task: what a score is trained toward, and what a miss costs.
#pragma once

#include <algorithm>
#include <cmath>
#include <span>
#include <utility>
#include <variant>

namespace hotrow::trainer {

/// For two classes, numbered 0 and 1. A score is the log-odds of the positive one.
struct LogLoss {
  int positive = 1;
  float prior = 0;  ///< The score of a model that has learnt nothing.

  [[nodiscard]] float target(double label) const { return label == positive ? 1 : 0; }
  /// The loss's gradient is this less the target.
  static float guess(float score) { return 1 / (1 + std::exp(-score)); }
  static double loss(double score, double target) {
    return std::max(score, 0.0) - (score * target) + std::log(1 + std::exp(-std::abs(score)));
  }

  /// Turns scores into gradients, and returns the sum of the losses. All threads wait for this, so
  /// it takes one exponential an example, and the logarithm of a product.
  static double to_gradients(std::span<float> scores, std::span<const float> targets) {
    double sum = 0;
    double product = 1;
    for (std::size_t i = 0; i < scores.size(); ++i) {
      const float score = scores[i];
      const float odds = std::exp(-std::abs(score));
      sum += std::max(score, 0.0F) - (score * targets[i]);
      product *= 1 + odds;
      if (product > 1e300) sum += std::log(std::exchange(product, 1));
      scores[i] = ((score < 0 ? odds : 1) / (1 + odds)) - targets[i];
    }
    return sum + std::log(product);
  }
};

/// For amounts. A score is in standard deviations from the mean.
struct SquaredError {
  double mean = 0;
  double deviation = 1;
  float prior = 0;

  [[nodiscard]] float target(double label) const {
    constexpr double kMost = 1e18;  // Its square must fit in a float.
    return static_cast<float>(std::clamp((label - mean) / deviation, -kMost, kMost));
  }
  static float guess(float score) { return score; }
  static double loss(double score, double target) { return (score - target) * (score - target); }

  static double to_gradients(std::span<float> scores, std::span<const float> targets) {
    constexpr float kSteepest = 1e9;  // A step's worth, summed and squared, fits in a float.
    double sum = 0;
    for (std::size_t i = 0; i < scores.size(); ++i) {
      const float error = scores[i] - targets[i];
      sum += error * error;
      scores[i] = std::clamp(error, -kSteepest, kSteepest);
    }
    return sum;
  }
};

using Loss = std::variant<LogLoss, SquaredError>;

inline float prior_of(const Loss& loss) {
  return std::visit([](const auto& own) { return own.prior; }, loss);
}

inline float target_of(const Loss& loss, double label) {
  return std::visit([=](const auto& own) { return own.target(label); }, loss);
}

}  // namespace hotrow::trainer
