#include "trainer/model.h"

#include <algorithm>
#include <array>
#include <numeric>
#include <utility>

namespace hotrow::trainer {
namespace {

constexpr double kInitialFactor = 0.05;

std::unique_ptr<Tables> make_table(std::span<const Field> fields, std::int64_t width,
                                   const TablesOptions& options) {
  const TableSize size{fields.back().start + fields.back().rows, width};
  return std::make_unique<Tables>(std::vector{size}, options);
}

SharedView rows_of(const Field& field, SharedView array) {
  const View& all = array.view;
  Shape shape = all.shape();
  shape[0] = field.rows;
  return {View(all.data() + (field.start * all.strides()[0]), all.dtype(), shape),
          std::move(array.owner)};
}

std::unique_ptr<Tables> load_table(const Stored& stored, const std::string& prefix,
                                   std::span<const Field> fields, std::int64_t width) {
  for (const Field& field : fields) {
    check_array(stored, prefix + "/" + field.name, DType::kFloat32, {field.rows, width});
  }
  auto tables = make_table(fields, width, {.optimizer = {.rule = "sgd"}, .init_scale = 0});
  for (const Field& field : fields) {
    std::ranges::copy(get<float>(stored, prefix + "/" + field.name),
                      rows_of(field, tables->weights(0)).view.as<float>());
  }
  return tables;
}

void save_table(State& state, const std::string& prefix, std::span<const Field> fields,
                const Tables& tables, bool with_optimizer) {
  for (const Field& field : fields) {
    const std::string name = prefix + "/" + field.name;
    state.emplace(name, rows_of(field, tables.weights(0)));
    if (!with_optimizer) continue;
    state.emplace("moments/" + name, rows_of(field, tables.moments(0)));
    state.emplace("counter/" + name, rows_of(field, tables.counter(0)));
    state.emplace("prev_iter/" + name, rows_of(field, tables.prev_iter(0)));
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

View as_rows(std::vector<float>& values, std::int64_t width) {
  return {values.data(), {std::ssize(values) / width, width}};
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
      linear_(load_table(stored, "weights", features_.weighted_fields(), 1)),
      buckets_(load_table(stored, "weights", std::array{features_.bucket_table()}, 1)) {
  if (rank_ != 0) factors_ = load_table(stored, "factors", features_.main_fields(), rank_);
}

State Model::save(bool with_optimizer) const {
  State state;
  encoder_.save(state);
  features_.save(state);
  put(state, "prior", std::vector{prior_});
  save_table(state, "weights", features_.weighted_fields(), *linear_, with_optimizer);
  save_table(state, "weights", std::array{features_.bucket_table()}, *buckets_, with_optimizer);
  if (factors_) save_table(state, "factors", features_.main_fields(), *factors_, with_optimizer);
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
  linear_ = make_table(features_.weighted_fields(), 1, zeros);
  buckets_ = make_table(std::array{features_.bucket_table()}, 1, zeros);
  if (rank_ == 0) return;
  factors_ = make_table(features_.main_fields(), rank_,
                        {.optimizer = optimizer, .seed = seed, .init_scale = kInitialFactor});
  // Row 0 is for unknown values: never trained, it must add no noise.
  for (const Field& field : features_.main_fields()) {
    std::fill_n(rows_of(field, factors_->weights(0)).view.as<float>(), rank_, 0);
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
  work.logits.assign(count, prior_);
  work.weights.resize(fields * count);
  linear_->forward({}, weighted_bags(work, fields), as_rows(work.weights, 1));
  for (std::int64_t field = 0; field < fields; ++field) {
    const float* weights = work.weights.data() + (field * count);
    for (std::int64_t row = 0; row < count; ++row) work.logits[row] += weights[row];
  }
  add_buckets(work);
  if (factors_) add_pairs(work);
}

void Model::add_buckets(Workspace& work) const {
  const BucketBags::Batch& batch = work.features.buckets;
  if (batch.cells.empty()) return;
  work.bucket_sums.resize(batch.offsets.size() - 1);
  buckets_->forward({}, {batch.ids, batch.offsets}, as_rows(work.bucket_sums, 1));
  for (auto cell = batch.cells.begin(); cell != batch.cells.end();) {
    for (float& logit : work.logits) logit += work.bucket_sums[*cell++];
  }
}

// Each factor meets the sum of those before it, so all pairs cost one pass.
void Model::add_pairs(Workspace& work) const {
  const std::int64_t count = std::ssize(work.logits);
  const std::int64_t main = std::ssize(features_.main_fields());
  const std::int64_t size = count * rank_;
  work.factors.resize(main * size);
  factors_->forward({}, main_bags(work, main), as_rows(work.factors, rank_));
  work.factor_sums.assign(size, 0);
  work.pairs.assign(size, 0);
  for (std::int64_t field = 0; field < main; ++field) {
    const float* factors = work.factors.data() + (field * size);
    for (std::int64_t i = 0; i < size; ++i) {
      work.pairs[i] += factors[i] * work.factor_sums[i];
      work.factor_sums[i] += factors[i];
    }
  }
  for (std::int64_t row = 0; row < count; ++row) {
    const float* pairs = &work.pairs[row * rank_];
    work.logits[row] += pair_scale() * std::accumulate(pairs, pairs + rank_, 0.0F);
  }
}

// The pooled rows are overwritten with their gradients.
void Model::update(std::span<const float> slopes, Workspace& work) {
  const std::int64_t count = std::ssize(slopes);
  const std::int64_t fields = std::ssize(features_.weighted_fields());
  for (std::int64_t field = 0; field < fields; ++field) {
    std::ranges::copy(slopes, work.weights.begin() + (field * count));
  }
  linear_->update({}, as_rows(work.weights, 1), weighted_bags(work, fields));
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
  buckets_->update({}, as_rows(work.bucket_sums, 1), {batch.ids, batch.offsets});
}

void Model::update_factors(std::span<const float> slopes, Workspace& work) {
  const std::int64_t count = std::ssize(slopes);
  const std::int64_t main = std::ssize(features_.main_fields());
  const float scale = pair_scale();
  for (std::int64_t field = 0; field < main; ++field) {
    for (std::int64_t row = 0; row < count; ++row) {
      const float* sum = &work.factor_sums[row * rank_];
      const float slope = slopes[row] * scale;
      float* factor = &work.factors[((field * count) + row) * rank_];
      for (std::int64_t k = 0; k < rank_; ++k) factor[k] = slope * (sum[k] - factor[k]);
    }
  }
  factors_->update({}, as_rows(work.factors, rank_), main_bags(work, main));
}

}  // namespace hotrow::trainer
