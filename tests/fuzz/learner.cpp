#include "learner.h"

#include "trainer/model/residuals.h"
#include "trainer/model/scoring.h"
#include "trainer/model/sgd.h"

namespace hotrow::fuzz {

using namespace trainer;

Learner::Learner(Recipe recipe, const Stored* stored)
    : recipe_(std::move(recipe)),
      encoder_(std::make_shared<Encoder>(recipe_.columns, recipe_.limits, stored, ColumnShards{})) {
  if (stored == nullptr) return;
  features_ = std::make_shared<Features>(encoder_, recipe_.crosses, *stored);
  start_model();
  model_->load(*stored);
}

void Learner::start_model() {
  model_ = std::make_unique<Model>(features_, recipe_.loss, 2, recipe_.factors);
}

void Learner::learn(const TextBatch& text) {
  Batch rows;
  encoder_->update(text, rows, true);
  for (std::int64_t row = 0; row < rows.size(); row += 3) rows.labels[row] = 1;
  store_.clear();
  store_.append(rows);
  if (features_ == nullptr) {
    Pass sample(store_, {}, 1, INT64_MAX);
    features_ = std::make_shared<Features>(Features(encoder_, sample), recipe_.crosses);
  }
  Pass counting(store_, {}, std::nullopt, INT64_MAX);
  features_->admit(counting);
  if (model_ == nullptr) start_model();
  model_->follow();
  Pass training(store_, {}, 2, INT64_MAX);
  const std::vector<Rate> rates(features_->terms().size(), {0.1F, 1});
  train(*model_, training, {rates, recipe_.step_rows, recipe_.step_rows}, INT64_MAX, {});
}

std::vector<double> Learner::gains() const {
  std::vector<std::string> names;
  CrossSpecs pairs;
  for (const Term& term : features_->terms()) {
    if (term.is_bag || !term.is_main) continue;
    if (!names.empty()) pairs.emplace_back(names.back(), term.name);
    names.push_back(term.name);
  }
  Pass sample(store_, {}, 3, INT64_MAX);
  std::vector<double> all;
  for (const Gain& each : Residuals(*model_, sample, names, 1).gains(pairs))
    all.push_back(each.gain);
  return all;
}

std::vector<float> Learner::score(const TextBatch& text) const {
  Batch rows;
  encoder_->lookup(text, rows);
  std::vector<float> all;
  trainer::score(*model_, rows, {}, [&](const Batch&, std::span<const float> scores) {
    all.insert(all.end(), scores.begin(), scores.end());
  });
  return all;
}

State Learner::save(Use use) const {
  State state;
  features_->save(state, use);
  model_->save(state, use);
  return state;
}

Stored borrow(const State& state) {
  Stored stored;
  for (const auto& [name, array] : state) stored.emplace(name, array.view);
  return stored;
}

}  // namespace hotrow::fuzz
