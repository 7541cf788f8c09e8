#include "trainer/model/model.h"

#include <algorithm>
#include <cmath>
#include <utility>

#include "ops/checks.h"
#include "trainer/model/class_weights.h"
#include "trainer/model/linear.h"

namespace hotrow::trainer {

Model::Model(std::shared_ptr<Features> features, const Loss& loss, double recency,
             const FactorOptions& factors)
    : features_(std::move(features)), loss_(loss) {
  if (!std::holds_alternative<SoftmaxLoss>(loss)) {
    weights_ = std::make_unique<Linear>(features_->terms(), recency);
  } else if (width() < 2 || factors.rank != 0 || features_->shards().size > 1) {
    throw ValueError("a softmax needs two or more classes, no factors, and one rank");
  } else {
    weights_ = std::make_unique<ClassWeights>(features_->terms(), width(), recency);
  }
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
    lead(*weights_, i);
    if (factors_ && term.is_main) lead(factors_->follower(), main_terms - 1);
  }
  weights_->deal();
  return all;
}

void Model::save(State& state, Use use) const {
  weights_->save(state, use);
  if (use == Use::kCheckpoint) put(state, layout::kRowsSeen, std::vector{rows_seen()});
  if (factors_) factors_->save(state, use);
}

void Model::load(const Stored& stored) {
  weights_->load(stored);
  const std::int64_t rows =
      stored.contains(layout::kRowsSeen) ? get<std::int64_t>(stored, layout::kRowsSeen, {1})[0] : 0;
  Checks("the model").step("rows_seen", rows);
  weights_->set_rows_seen(rows);
  if (factors_) factors_->load(stored);
}

void Model::score(const Slice& ids, Workspace& work, std::span<float> scores) const {
  start_scores(scores);
  weights_->score(ids, scores);
  finish_scores(ids, work, scores);
}

void Model::start_scores(std::span<float> scores) const {
  const auto priors = priors_of(loss_);
  if (priors.size() == 1) {
    std::ranges::fill(scores, features_->shards().rank == 0 ? priors[0] : 0);
    return;
  }
  for (auto at = scores.begin(); at != scores.end();) at = std::ranges::copy(priors, at).out;
}

void Model::finish_scores(const Slice& ids, Workspace& work, std::span<float> scores) const {
  const ColumnShards& shards = features_->shards();
  if (factors_) {
    work.bags.fill(features_->terms(), ids);
    factors_->score(work.bags, shards, work.factors, scores);
  }
  shards.sum(scores);
}

double Model::learn(const Step& step, std::span<const Rate> rates, double mean_weight,
                    const DenseHead& dense_head) {
  const Slice& ids = step.ids;
  auto& [bags, factors, scores, targets, weights] = work_;
  scores.resize(ids.size() * width());
  targets.resize(ids.size());
  for (std::int64_t row = 0; row < ids.size(); ++row) {
    targets[row] = target_of(loss_, ids.batch->labels[ids.begin + row]);
  }
  weights.clear();
  for (const float weight : ids.weights())
    weights.push_back(static_cast<float>(weight / mean_weight));
  start_scores(scores);
  weights_->score_step(step, scores);
  finish_scores(ids, work_, scores);
  if (dense_head) {
    bags.fill(features_->terms(), ids);
    dense_head(bags, scores, targets, weights);
  }

  std::vector<float>& gradients = scores;
  const double loss = to_gradients(loss_, gradients, targets, weights);
  if (!std::isfinite(loss)) return loss;
  weights_->update(step, gradients, rates);
  weights_->set_rows_seen(rows_seen() + ids.size());
  if (factors_) factors_->update(bags, factors, gradients);
  return loss;
}

}  // namespace hotrow::trainer
