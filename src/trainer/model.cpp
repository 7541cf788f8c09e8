#include "trainer/model.h"

#include <algorithm>
#include <numeric>
#include <utility>

#include "common/hash.h"
#include "hotrow/error.h"

namespace hotrow::trainer {
namespace {

constexpr float kInitialFactor = 0.05F;

std::vector<float> take_sized(State& state, const std::string& name, std::int64_t size) {
  std::vector<float> array = take<float>(state, name);
  if (std::ssize(array) != size) {
    throw ValueError("the array '" + name + "' has " + std::to_string(array.size()) +
                     " elements, but the columns need " + std::to_string(size));
  }
  return array;
}

// In [-1, 1).
float uniform(std::uint64_t bits) { return (static_cast<float>(bits >> 40) * 0x1p-23F) - 1; }

}  // namespace

Model::Model(Encoder encoder, Features features, std::int64_t rank)
    : encoder_(std::move(encoder)), features_(std::move(features)), rank_(rank) {}

Model::Model(const ColumnSpecs& columns, const CrossSpecs& crosses, std::int64_t rank, State state)
    : encoder_(columns, state),
      features_(encoder_, crosses, state),
      rank_(rank),
      prior_(take_sized(state, "prior", 1)[0]),
      linear_(take_sized(state, "weights", weight_count()), 1) {
  if (rank_ != 0) factors_ = Weights(take_sized(state, "factors", factor_count()), rank_);
}

State Model::save() const {
  State state;
  encoder_.save(state);
  features_.save(state);
  state["prior"] = std::vector{prior_};
  state["weights"] = linear_.values();
  if (rank_ != 0) state["factors"] = factors_.values();
  return state;
}

std::int64_t Model::weight_count() const { return features_.ids_in(features_.fields()); }

std::int64_t Model::factor_count() const {
  return features_.ids_in(features_.main_fields()) * rank_;
}

// Pairs grow as the square of the fields, and would drown the weights of a wide table.
float Model::pair_scale() const {
  return std::min(1.0F, 4 / static_cast<float>(features_.main_fields()));
}

void Model::restart(float prior, std::uint64_t seed) {
  prior_ = prior;
  linear_ = Weights(std::vector<float>(weight_count()), 1);
  if (rank_ == 0) return;
  std::vector<float> factors(factor_count());
  for (std::size_t i = 0; i < factors.size(); ++i) {
    factors[i] = kInitialFactor * uniform(mix64(seed, i));
  }
  // A field's first id is for unknown values: never trained, it must add no noise.
  for (std::int64_t field = 0; field < features_.main_fields(); ++field) {
    std::fill_n(&factors[features_.ids_in(field) * rank_], rank_, 0);
  }
  factors_ = Weights(std::move(factors), rank_);
}

void Model::forward(const Rows& rows, Workspace& work) const {
  const std::int64_t fields = features_.fields();
  features_(rows, work.ids);
  linear_.gather(work.ids, work.weights);
  work.logits.resize(rows.size());
  for (std::int64_t row = 0; row < std::ssize(work.logits); ++row) {
    const float* weights = &work.weights[row * fields];
    work.logits[row] = std::accumulate(weights, weights + fields, prior_);
  }
  if (rank_ != 0) add_pairs(work);
}

// Each factor meets the sum of those before it, so all pairs cost one pass.
void Model::add_pairs(Workspace& work) const {
  const std::int64_t count = std::ssize(work.logits);
  const std::int64_t main = features_.main_fields();
  work.main_ids.resize(count * main);
  for (std::int64_t row = 0; row < count; ++row) {
    std::copy_n(&work.ids[row * features_.fields()], main, &work.main_ids[row * main]);
  }
  factors_.gather(work.main_ids, work.factors);
  work.factor_sums.assign(count * rank_, 0);
  std::vector<float> pairs;
  for (std::int64_t row = 0; row < count; ++row) {
    float* sum = &work.factor_sums[row * rank_];
    pairs.assign(rank_, 0);
    for (std::int64_t field = 0; field < main; ++field) {
      const float* factor = &work.factors[((row * main) + field) * rank_];
      for (std::int64_t k = 0; k < rank_; ++k) {
        pairs[k] += factor[k] * sum[k];
        sum[k] += factor[k];
      }
    }
    work.logits[row] += pair_scale() * std::accumulate(pairs.begin(), pairs.end(), 0.0F);
  }
}

// The gathered rows are overwritten with their gradients.
void Model::update(std::span<const float> slopes, const StepRule& rule, Workspace& work) {
  const std::int64_t fields = features_.fields();
  for (std::int64_t row = 0; row < std::ssize(slopes); ++row) {
    std::fill_n(&work.weights[row * fields], fields, slopes[row]);
  }
  linear_.update(work.ids, work.weights, rule);
  if (rank_ == 0) return;

  const std::int64_t main = features_.main_fields();
  for (std::int64_t row = 0; row < std::ssize(slopes); ++row) {
    const float* sum = &work.factor_sums[row * rank_];
    const float slope = slopes[row] * pair_scale();
    for (std::int64_t field = 0; field < main; ++field) {
      float* factor = &work.factors[((row * main) + field) * rank_];
      for (std::int64_t k = 0; k < rank_; ++k) factor[k] = slope * (sum[k] - factor[k]);
    }
  }
  factors_.update(work.main_ids, work.factors, rule);
}

}  // namespace hotrow::trainer
