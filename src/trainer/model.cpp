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
    if (term.values == nullptr || !term.is_local) continue;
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
  score(ids, true, work, scores);
}

void Model::score(const Slice& ids, bool averaged, Workspace& work, std::span<float> scores) const {
  const Team& team = features_->team();
  std::ranges::fill(scores, team.rank == 0 ? loss_.prior : 0);
  linear_.score(ids, averaged, scores);
  if (factors_) {
    work.bags.fill(features_->terms(), ids);
    factors_->score(work.bags, team, work.factors, scores);
  }
  team.sum(scores);
}

double Model::learn(const Slice& ids, const Slice& coming, std::span<const Rate> rates,
                    const Partner& partner) {
  auto& [bags, factors, scores, targets] = work_;
  scores.resize(ids.size());
  targets.resize(ids.size());
  for (std::int64_t row = 0; row < ids.size(); ++row) {
    targets[row] = loss_.target(ids.batch->labels[ids.begin + row]);
  }
  score(ids, false, work_, scores);
  if (partner) {
    bags.fill(features_->terms(), ids);
    partner(bags, scores, targets);
  }

  double loss = 0;
  std::vector<float>& slopes = scores;
  for (std::int64_t row = 0; row < ids.size(); ++row) {
    loss += loss_(scores[row], targets[row]);
    slopes[row] = loss_.guess(scores[row]) - targets[row];
  }
  if (!std::isfinite(loss)) {
    throw ValueError("training diverged: the loss is not finite; try a lower --lr");
  }
  linear_.update(ids, coming, slopes, rates);
  if (factors_) factors_->update(bags, factors, slopes);
  return loss;
}

}  // namespace hotrow::trainer
