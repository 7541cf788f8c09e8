#include "trainer/metrics.h"

#include <algorithm>
#include <string>

#include "hotrow/error.h"

namespace hotrow::trainer {

double log_loss(double logit, double label) {
  return std::max(logit, 0.0) - (logit * label) + std::log1p(std::exp(-std::abs(logit)));
}

void Metrics::add(std::span<const float> logits, std::span<const float> labels) {
  if (logits.size() != labels.size()) {
    throw ValueError("there are " + std::to_string(logits.size()) + " scores, but " +
                     std::to_string(labels.size()) + " labels");
  }
  if (!std::ranges::all_of(logits, [](float logit) { return std::isfinite(logit); })) {
    throw ValueError("the model gave a score that is not finite: its training diverged");
  }
  for (std::size_t i = 0; i < logits.size(); ++i) {
    loss_ += log_loss(logits[i], labels[i]);
    (labels[i] > 0 ? positives_ : negatives_).push_back(logits[i]);
  }
}

std::optional<double> Metrics::auc() {
  if (positives_.empty() || negatives_.empty()) return std::nullopt;
  std::ranges::sort(positives_);
  std::ranges::sort(negatives_);
  double wins = 0;
  std::size_t below = 0;
  std::size_t not_above = 0;
  for (const float score : positives_) {
    while (below < negatives_.size() && negatives_[below] < score) ++below;
    while (not_above < negatives_.size() && negatives_[not_above] <= score) ++not_above;
    wins += static_cast<double>(below + not_above) / 2;
  }
  return wins / static_cast<double>(positives_.size()) / static_cast<double>(negatives_.size());
}

}  // namespace hotrow::trainer
