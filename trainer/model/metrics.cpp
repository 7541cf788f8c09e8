#include "trainer/model/metrics.h"

#include <algorithm>
#include <bit>
#include <string>

#include "hotrow/error.h"

namespace hotrow::trainer {
namespace {

constexpr std::int64_t kExactRows = std::int64_t{1} << 21;

float shortened(float score) {
  return std::bit_cast<float>(std::bit_cast<std::uint32_t>(score) & ~std::uint32_t{0xFFF});
}

}  // namespace

void Metrics::add(std::span<const float> scores, std::span<const double> labels) {
  if (scores.size() != labels.size()) {
    throw ValueError("there are " + std::to_string(scores.size()) + " scores, but " +
                     std::to_string(labels.size()) + " labels");
  }
  if (!std::ranges::all_of(scores, [](float score) { return std::isfinite(score); })) {
    throw ValueError("the model gave a score that is not finite: its training diverged");
  }
  const auto add_all = [&](const auto& own) {
    for (std::size_t i = 0; i < scores.size(); ++i) {
      const float target = own.target(labels[i]);
      total_ += own.loss(scores[i], target);
      constant_ += own.loss(own.prior, target);
      unsorted_.emplace_back(scores[i], target);
    }
  };
  std::visit(add_all, loss_);
  rows_ += std::ssize(scores);
  if (std::ssize(unsorted_) > kExactRows) runs();
}

const std::vector<Metrics::Run>& Metrics::runs() {
  std::ranges::sort(unsorted_);
  std::vector<Run> merged;
  const auto append = [&](Run run) {
    if (rows_ > kExactRows) run.score = shortened(run.score);
    if (merged.empty() || merged.back().score != run.score) merged.push_back({run.score, 0, 0});
    merged.back().rows += run.rows;
    merged.back().targets += run.targets;
  };
  auto old = runs_.begin();
  for (const auto& [score, target] : unsorted_) {
    while (old != runs_.end() && old->score <= score) append(*old++);
    append({score, 1, target});
  }
  std::for_each(old, runs_.end(), append);
  unsorted_.clear();
  return runs_ = std::move(merged);
}

std::optional<double> Metrics::auc() {
  double wins = 0;
  double positives = 0;
  double negatives = 0;
  for (const Run& run : runs()) {
    const double tied = run.rows - run.targets;
    wins += run.targets * (negatives + (tied / 2));
    positives += run.targets;
    negatives += tied;
  }
  if (positives == 0 || negatives == 0) return std::nullopt;
  return wins / positives / negatives;
}

}  // namespace hotrow::trainer
