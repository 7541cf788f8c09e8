#include "trainer/model.h"

#include <algorithm>
#include <array>
#include <numeric>
#include <utility>

namespace hotrow::trainer {
namespace {

constexpr double kInitialFactor = 0.05;

std::unique_ptr<Tables> make_tables(std::span<const Field> fields, std::int64_t width,
                                    const TablesOptions& options) {
  std::vector<TableSize> sizes;
  for (const Field& field : fields) sizes.push_back({field.rows, width});
  return std::make_unique<Tables>(sizes, options);
}

std::unique_ptr<Tables> load_tables(const Stored& stored, const std::string& prefix,
                                    std::span<const Field> fields, std::int64_t width) {
  for (const Field& field : fields) {
    check_array(stored, prefix + "/" + field.name, DType::kFloat32, {field.rows, width});
  }
  auto tables = make_tables(fields, width, {.optimizer = {.rule = "sgd"}, .init_scale = 0});
  for (std::int64_t table = 0; table < std::ssize(fields); ++table) {
    std::ranges::copy(get<float>(stored, prefix + "/" + fields[table].name),
                      tables->weights(table).view.as<float>());
  }
  return tables;
}

void save_tables(State& state, const std::string& prefix, std::span<const Field> fields,
                 const Tables& tables, bool with_optimizer) {
  for (std::int64_t table = 0; table < std::ssize(fields); ++table) {
    const std::string name = prefix + "/" + fields[table].name;
    state.emplace(name, tables.weights(table));
    if (!with_optimizer) continue;
    state.emplace("moments/" + name, tables.moments(table));
    state.emplace("counter/" + name, tables.counter(table));
    state.emplace("prev_iter/" + name, tables.prev_iter(table));
  }
}

Bags single_bags(const Model::Workspace& work, std::span<const std::int64_t> ids) {
  return {ids, ConstView(std::span(work.offsets).first(ids.size() + 1))};
}

Bags weighted_bags(const Model::Workspace& work, std::int64_t fields) {
  return single_bags(work, std::span(work.features.ids).last(fields * work.logits.size()));
}

Bags main_bags(const Model::Workspace& work, std::int64_t fields) {
  return single_bags(work, std::span(work.features.ids).first(fields * work.logits.size()));
}

// In lanes, so that the additions do not wait for each other.
float sum_of(std::span<const float> terms) {
  std::array<float, 8> lanes{};
  for (; terms.size() >= lanes.size(); terms = terms.subspan(lanes.size())) {
    for (std::size_t lane = 0; lane < lanes.size(); ++lane) lanes[lane] += terms[lane];
  }
  return std::accumulate(terms.begin(), terms.end(), 0.0F) +
         std::accumulate(lanes.begin(), lanes.end(), 0.0F);
}

}  // namespace

Model::Model(Encoder encoder, Features features, std::int64_t rank)
    : encoder_(std::move(encoder)), features_(std::move(features)), rank_(rank) {}

Model::Model(const ColumnSpecs& columns, const CrossSpecs& crosses, std::int64_t rank,
             const Stored& stored)
    : encoder_(columns, stored),
      features_(encoder_, crosses, stored),
      rank_(rank),
      prior_(*check_array(stored, "prior", DType::kFloat32, {1}).as<float>()),
      linear_(load_tables(stored, "weights", features_.weighted_fields(), 1)),
      buckets_(load_tables(stored, "weights", std::array{features_.bucket_table()}, 1)) {
  if (rank_ != 0) factors_ = load_tables(stored, "factors", features_.main_fields(), rank_);
}

State Model::save(bool with_optimizer) const {
  State state;
  encoder_.save(state);
  features_.save(state);
  put(state, "prior", std::vector{prior_});
  save_tables(state, "weights", features_.weighted_fields(), *linear_, with_optimizer);
  save_tables(state, "weights", std::array{features_.bucket_table()}, *buckets_, with_optimizer);
  if (factors_) save_tables(state, "factors", features_.main_fields(), *factors_, with_optimizer);
  if (with_optimizer) put(state, "step", std::vector{linear_->step()});
  return state;
}

// Pairs grow as the square of the fields, and would drown the weights of a wide table.
float Model::pair_scale() const {
  return std::min(1.0F, 4 / static_cast<float>(features_.main_fields().size()));
}

void Model::restart(float prior, const Optimizer& optimizer, std::uint64_t seed) {
  prior_ = prior;
  linear_.reset();  // Old and new tables are never held at once.
  factors_.reset();
  const TablesOptions zeros{.optimizer = optimizer, .init_scale = 0};
  linear_ = make_tables(features_.weighted_fields(), 1, zeros);
  buckets_ = make_tables(std::array{features_.bucket_table()}, 1, zeros);
  if (rank_ == 0) return;
  factors_ = make_tables(features_.main_fields(), rank_,
                         {.optimizer = optimizer, .seed = seed, .init_scale = kInitialFactor});
  // Row 0 is for unknown values: never trained, it must add no noise.
  for (std::int64_t table = 0; table < factors_->size(); ++table) {
    std::fill_n(factors_->weights(table).view.as<float>(), rank_, 0);
  }
}

void Model::forward(const Rows& rows, Workspace& work) const {
  const std::int64_t count = rows.size();
  const std::int64_t fields = std::ssize(features_.weighted_fields());
  features_(rows, work.features);
  if (work.offsets.size() <= work.features.ids.size()) {
    work.offsets.resize(work.features.ids.size() + 1);
    std::iota(work.offsets.begin(), work.offsets.end(), 0);
  }
  work.logits.resize(count);
  work.weights.resize(count * fields);
  linear_->forward({}, weighted_bags(work, fields), View(work.weights.data(), {count, fields}));
  for (std::int64_t row = 0; row < count; ++row) {
    work.logits[row] = prior_ + sum_of(std::span(work.weights).subspan(row * fields, fields));
  }
  add_buckets(work);
  if (factors_) add_pairs(work);
}

void Model::add_buckets(Workspace& work) const {
  const BucketBags::Batch& batch = work.features.buckets;
  if (batch.cells.empty()) return;
  const std::int64_t bags = std::ssize(batch.offsets) - 1;
  work.bucket_sums.resize(bags);
  buckets_->forward({}, {batch.ids, batch.offsets}, View(work.bucket_sums.data(), {bags, 1}));
  for (auto cell = batch.cells.begin(); cell != batch.cells.end();) {
    for (float& logit : work.logits) logit += work.bucket_sums[*cell++];
  }
}

// Each factor meets the sum of those before it, so all pairs cost one pass.
void Model::add_pairs(Workspace& work) const {
  const std::int64_t count = std::ssize(work.logits);
  const std::int64_t main = std::ssize(features_.main_fields());
  work.factors.resize(count * main * rank_);
  factors_->forward({}, main_bags(work, main), View(work.factors.data(), {count, main * rank_}));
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
    work.logits[row] += pair_scale() * sum_of(pairs);
  }
}

// The pooled rows are overwritten with their gradients.
void Model::update(std::span<const float> slopes, Workspace& work) {
  const std::int64_t count = std::ssize(slopes);
  const std::int64_t fields = std::ssize(features_.weighted_fields());
  for (std::int64_t row = 0; row < count; ++row) {
    std::fill_n(&work.weights[row * fields], fields, slopes[row]);
  }
  linear_->update({}, ConstView(work.weights.data(), {count, fields}), weighted_bags(work, fields));
  update_buckets(slopes, work);
  if (factors_) update_factors(slopes, work);
}

void Model::update_buckets(std::span<const float> slopes, Workspace& work) {
  const BucketBags::Batch& batch = work.features.buckets;
  if (batch.cells.empty()) return;
  std::ranges::fill(work.bucket_sums, 0.0F);
  for (auto cell = batch.cells.begin(); cell != batch.cells.end();) {
    for (const float slope : slopes) work.bucket_sums[*cell++] += slope;
  }
  buckets_->update({}, ConstView(work.bucket_sums.data(), {std::ssize(work.bucket_sums), 1}),
                   {batch.ids, batch.offsets});
}

void Model::update_factors(std::span<const float> slopes, Workspace& work) {
  const std::int64_t count = std::ssize(slopes);
  const std::int64_t main = std::ssize(features_.main_fields());
  for (std::int64_t row = 0; row < count; ++row) {
    const float* sum = &work.factor_sums[row * rank_];
    const float slope = slopes[row] * pair_scale();
    for (std::int64_t field = 0; field < main; ++field) {
      float* factor = &work.factors[((row * main) + field) * rank_];
      for (std::int64_t k = 0; k < rank_; ++k) factor[k] = slope * (sum[k] - factor[k]);
    }
  }
  factors_->update({}, ConstView(work.factors.data(), {count, main * rank_}),
                   main_bags(work, main));
}

}  // namespace hotrow::trainer
