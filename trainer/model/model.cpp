#include "trainer/model/model.h"

#include <algorithm>
#include <cmath>
#include <utility>

namespace hotrow::trainer {

Model::Model(std::shared_ptr<Features> features, const Loss& loss, double recency,
             const FactorOptions& factors)
    : features_(std::move(features)), loss_(loss), linear_(features_->terms(), recency) {
  if (factors.rank != 0) factors_.emplace(features_->terms(), factors);
}

std::map<std::string, std::vector<std::int64_t>> Model::follow() {
  std::map<std::string, std::vector<std::int64_t>> all;
  std::size_t main_terms = 0;
  for (std::size_t i = 0; i < features_->terms().size(); ++i) {
    const Term& term = features_->terms()[i];
    main_terms += term.is_main ? 1 : 0;
    if (term.values == nullptr || !term.is_local) continue;
    const auto& recycled = all[term.name] = term.values->take_recycled();
    const auto lead = [&](detail::Follower& follower, std::size_t table) {
      follower.reserve(table, term.rows(), std::ssize(recycled));
      follower.follow(table, term.values->keys(), recycled);
    };
    lead(linear_, i);
    if (factors_ && term.is_main) lead(factors_->follower(), main_terms - 1);
  }
  linear_.deal();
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
  start_scores(scores);
  linear_.score(ids, scores);
  finish_scores(ids, work, scores);
}

void Model::start_scores(std::span<float> scores) const {
  std::ranges::fill(scores, features_->shards().rank == 0 ? prior_of(loss_) : 0);
}

void Model::finish_scores(const Slice& ids, Workspace& work, std::span<float> scores) const {
  const ColumnShards& shards = features_->shards();
  if (factors_) {
    work.bags.fill(features_->terms(), ids);
    factors_->score(work.bags, shards, work.factors, scores);
  }
  shards.sum(scores);
}

double Model::learn(const Slice& ids, const Slice& coming, std::span<const Rate> rates,
                    const DenseHead& dense_head) {
  auto& [bags, factors, scores, targets] = work_;
  scores.resize(ids.size());
  targets.resize(ids.size());
  for (std::int64_t row = 0; row < ids.size(); ++row) {
    targets[row] = target_of(loss_, ids.batch->labels[ids.begin + row]);
  }
  start_scores(scores);
  linear_.score_step(ids, scores);
  finish_scores(ids, work_, scores);
  if (dense_head) {
    bags.fill(features_->terms(), ids);
    dense_head(bags, scores, targets);
  }

  std::vector<float>& gradients = scores;
  const double loss = std::visit(
      [&](const auto& own) { return own.to_gradients(gradients, work_.targets); }, loss_);
  if (!std::isfinite(loss)) return loss;
  linear_.update(ids, coming, gradients, rates);
  if (factors_) factors_->update(bags, factors, gradients);
  return loss;
}

}  // namespace hotrow::trainer
