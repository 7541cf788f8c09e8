#include "trainer/model/metrics.h"

#include <algorithm>
#include <bit>
#include <string>
#include <tuple>
#include <utility>

#include "hotrow/error.h"

namespace hotrow::trainer {
namespace {

constexpr std::int64_t kExactRows = std::int64_t{1} << 21;

float shortened(float score) {
  return std::bit_cast<float>(std::bit_cast<std::uint32_t>(score) & ~std::uint32_t{0xFFF});
}

}  // namespace

Metrics::Metrics(const Loss& loss) : loss_(loss) {
  if (std::holds_alternative<SoftmaxLoss>(loss)) classes_.resize(priors_of(loss).size());
}

Metrics::Example Metrics::count_likeliest(std::span<const float> scores, float target,
                                          float weight) {
  const auto likeliest =
      static_cast<std::size_t>(std::ranges::max_element(scores) - scores.begin());
  const auto actual = static_cast<std::size_t>(target);
  const float correct = likeliest == actual ? 1 : 0;
  classes_[actual].actual += weight;
  classes_[actual].correct += correct * weight;
  classes_[likeliest].predicted += weight;
  const double chance = std::exp(-SoftmaxLoss::loss(scores, static_cast<double>(likeliest)));
  return {static_cast<float>(chance), correct, weight};
}

void Metrics::add(std::span<const float> scores, std::span<const double> labels,
                  std::span<const float> weights) {
  const auto priors = priors_of(loss_);
  if (!weights.empty() && weights.size() != labels.size()) {
    throw ValueError("every row must have a weight, or none");
  }
  if (scores.size() != labels.size() * priors.size()) {
    throw ValueError("there are " + std::to_string(scores.size()) + " scores, but " +
                     std::to_string(labels.size()) + " labels");
  }
  if (!std::ranges::all_of(scores, [](float score) { return std::isfinite(score); })) {
    throw ValueError("the model gave a score that is not finite: its training diverged");
  }
  const auto add_all = [&](const auto& own) {
    for (std::size_t i = 0; i < labels.size(); ++i) {
      const auto example = scores.subspan(i * priors.size(), priors.size());
      const float target = own.target(labels[i]);
      const float weight = weights.empty() ? 1 : weights[i];
      weight_ += weight;
      total_ += weight * own.loss(example, target);
      constant_ += weight * own.loss(priors, target);
      unsorted_.push_back(classes_.empty() ? Example{example[0], target, weight}
                                           : count_likeliest(example, target, weight));
    }
  };
  std::visit(add_all, loss_);
  rows_ += std::ssize(labels);
  if (std::ssize(unsorted_) > kExactRows) runs();
}

const std::vector<Metrics::Run>& Metrics::runs() {
  std::ranges::sort(unsorted_, {}, [](const Example& each) {
    return std::tuple(each.score, each.target, each.weight);
  });
  std::vector<Run> merged;
  const auto append = [&](Run run) {
    if (rows_ > kExactRows) run.score = shortened(run.score);
    if (merged.empty() || merged.back().score != run.score) merged.push_back({run.score, 0, 0});
    merged.back().rows += run.rows;
    merged.back().targets += run.targets;
  };
  auto old = runs_.begin();
  for (const auto& [score, target, weight] : unsorted_) {
    while (old != runs_.end() && old->score <= score) append(*old++);
    append({score, weight, static_cast<double>(weight) * target});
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
