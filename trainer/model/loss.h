// The loss of each task: what a score is trained toward, and what a miss costs.
#pragma once

#include <algorithm>
#include <cmath>
#include <cstdint>
#include <span>
#include <utility>
#include <variant>
#include <vector>

#include "hotrow/error.h"

namespace hotrow::trainer {

/// For two classes, numbered 0 and 1. A score is the log-odds of the positive one.
struct LogLoss {
  int positive = 1;
  float prior = 0;  ///< The score of a model that has learnt nothing.

  [[nodiscard]] std::span<const float> priors() const { return {&prior, 1}; }
  /// A label is 0 or 1. A comparison would be a branch that cannot be predicted.
  [[nodiscard]] float target(double label) const {
    return static_cast<float>(1 - std::abs(label - positive));
  }
  static double loss(std::span<const float> scores, double target) {
    const double score = scores[0];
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

  [[nodiscard]] std::span<const float> priors() const { return {&prior, 1}; }
  [[nodiscard]] float target(double label) const {
    constexpr double kMost = 1e18;  // Its square must fit in a float.
    return static_cast<float>(std::clamp((label - mean) / deviation, -kMost, kMost));
  }
  static double loss(std::span<const float> scores, double target) {
    return (scores[0] - target) * (scores[0] - target);
  }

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

/// For many classes, numbered from 0. An example has a score for each, and their softmax gives its
/// probabilities.
struct SoftmaxLoss {
  std::vector<float> log_shares;  ///< Of the classes.

  [[nodiscard]] std::span<const float> priors() const { return log_shares; }
  [[nodiscard]] float target(double label) const {
    if (!(label >= 0 && label < static_cast<double>(log_shares.size()))) {
      throw ValueError("a label is not one of the model's classes");
    }
    return static_cast<float>(label);
  }
  static double loss(std::span<const float> scores, double target) {
    const float most = std::ranges::max(scores);
    double sum = 0;
    for (const float score : scores) sum += std::exp(score - most);
    return std::log(sum) + (most - scores[static_cast<std::size_t>(target)]);
  }

  [[nodiscard]] double to_gradients(std::span<float> scores, std::span<const float> targets) const {
    double total = 0;
    for (std::size_t i = 0; i < targets.size(); ++i) {
      const auto own = scores.subspan(i * log_shares.size(), log_shares.size());
      float& actual = own[static_cast<std::size_t>(targets[i])];
      const float most = std::ranges::max(own);
      total += most - actual;
      float sum = 0;
      // The floor keeps a gradient's square from being subnormal, which is slow.
      for (float& score : own) sum += score = std::exp(std::max(score - most, -30.0F));
      for (float& score : own) score /= sum;
      actual -= 1;
      total += std::log(sum);
    }
    return total;
  }
};

using Loss = std::variant<LogLoss, SquaredError, SoftmaxLoss>;

/// An example's scores under a model that has learnt nothing: one, or one for each class.
inline std::span<const float> priors_of(const Loss& loss) {
  return std::visit([](const auto& own) { return own.priors(); }, loss);
}

/// Turns scores into gradients, and returns the sum of the losses. `weights` may be empty.
inline double to_gradients(const Loss& loss, std::span<float> scores,
                           std::span<const float> targets, std::span<const float> weights) {
  const auto weighted = [&](const auto& own) {
    if (weights.empty()) return own.to_gradients(scores, targets);
    const std::size_t width = own.priors().size();
    double sum = 0;
    for (std::size_t i = 0; i < targets.size(); ++i) {
      const auto example = scores.subspan(i * width, width);
      sum += weights[i] * own.to_gradients(example, targets.subspan(i, 1));
      for (float& gradient : example) gradient *= weights[i];
    }
    return sum;
  };
  return std::visit(weighted, loss);
}

inline float target_of(const Loss& loss, double label) {
  return std::visit([=](const auto& own) { return own.target(label); }, loss);
}

}  // namespace hotrow::trainer
