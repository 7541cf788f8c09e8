#include "trainer/model.h"

#include <algorithm>
#include <utility>

#include "hotrow/error.h"

namespace hotrow::trainer {

Model::Model(std::shared_ptr<Features> features, const Loss& loss, double recency,
             const FactorOptions& factors)
    : features_(std::move(features)), loss_(loss), linear_(features_->terms(), recency) {
  if (factors.rank != 0) factors_.emplace(features_->terms(), factors);
}

std::map<std::string, std::vector<std::int64_t>> Model::follow() {
  std::map<std::string, std::vector<std::int64_t>> all;
  for (std::int64_t i = 0; i < std::ssize(features_->terms()); ++i) {
    const Term& term = features_->terms()[i];
    if (term.values == nullptr) continue;
    const auto& recycled = all[term.name] = term.values->take_recycled();
    linear_.follow(i, recycled);
    if (factors_) factors_->follow(i, recycled);
  }
  return all;
}

void Model::save(State& state, Use use) const {
  linear_.save(state, use);
  if (factors_) factors_->save(state, use);
}

void Model::load(const Stored& stored) {
  linear_.load(stored);
  if (factors_) factors_->load(stored);
}

void Model::score(const Slice& ids, Workspace& work, std::span<float> scores) const {
  std::ranges::fill(scores, loss_.prior);
  linear_.score(ids, true, scores);
  if (!factors_) return;
  work.bags.fill(features_->terms(), ids);
  factors_->score(work.bags, work.factors, scores);
}

double Model::learn(const Slice& ids, std::span<const Rate> rates, const Partner& partner) {
  auto& [bags, factors, scores, targets] = work_;
  scores.assign(ids.size(), loss_.prior);
  targets.resize(ids.size());
  for (std::int64_t row = 0; row < ids.size(); ++row) {
    targets[row] = loss_.target(ids.batch->labels[ids.begin + row]);
  }
  linear_.score(ids, false, scores);
  if (factors_ || partner) bags.fill(features_->terms(), ids);
  if (factors_) factors_->score(bags, factors, scores);
  if (partner) partner(bags, scores, targets);

  double loss = 0;
  std::vector<float>& slopes = scores;
  for (std::int64_t row = 0; row < ids.size(); ++row) {
    loss += loss_(scores[row], targets[row]);
    slopes[row] = loss_.guess(scores[row]) - targets[row];
  }
  if (!std::isfinite(loss)) {
    throw ValueError("training diverged: the loss is not finite; try a lower --lr");
  }
  linear_.update(ids, slopes, rates);
  if (factors_) factors_->update(bags, factors, slopes);
  return loss;
}

}  // namespace hotrow::trainer
