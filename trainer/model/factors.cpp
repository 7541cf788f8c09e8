#include "trainer/model/factors.h"

#include <algorithm>
#include <cstring>

#include "trainer/model/weights.h"

namespace hotrow::trainer {
namespace {

constexpr double kInitialFactor = 0.05;

std::vector<std::int64_t> main_terms(std::span<const Term> terms) {
  std::vector<std::int64_t> main;
  for (std::int64_t term = 0; term < std::ssize(terms); ++term) {
    if (terms[term].is_main) main.push_back(term);
  }
  return main;
}

Tables make_tables(std::span<const Term> terms, const FactorOptions& options) {
  std::vector<TableSize> sizes;
  for (const std::int64_t term : main_terms(terms)) {
    sizes.push_back({terms[term].local_rows(), options.rank});
  }
  // From an accumulator of 0, a value's first step would be full-sized on any evidence.
  const Optimizer optimizer{.rule = "rowwise_adagrad",
                            .lr = options.lr,
                            .weight_decay = options.l2 / options.halflife,
                            .initial_accumulator_value = 1,
                            .halflife = options.halflife};
  return Tables(sizes,
                {.optimizer = optimizer, .seed = options.seed, .init_scale = kInitialFactor});
}

Bags view_of(const MainBags& bags) { return {bags.ids, bags.offsets, bags.weights}; }

std::int64_t bytes_of(const View& array) { return array.size() * size_of(array.dtype()); }

}  // namespace

void MainBags::fill(std::span<const Term> terms, const Slice& slice) {
  ids.clear();
  weights.clear();
  offsets.assign(1, 0);
  for (std::size_t term = 0; term < terms.size(); ++term) {
    if (!terms[term].is_main) continue;
    const EncodedColumn& encoded = slice.batch->columns[term];
    for (std::int64_t row = slice.begin; row < slice.end; ++row) {
      const auto bag = encoded.of_rows(row, terms[term].is_local ? row + 1 : row);
      for (const Word id : bag) {
        ids.push_back(row_of(id));
        weights.push_back(encoded.is_bag() ? item_share(std::ssize(bag)) : 1);
      }
      offsets.push_back(std::ssize(ids));
    }
  }
}

Factors::Factors(std::span<const Term> terms, const FactorOptions& options)
    : terms_(terms),
      main_(main_terms(terms)),
      rank_(options.rank),
      // Pairs grow as the square of the terms, and would drown the weights of a wide table.
      scale_(std::min(1.0F, 4 / static_cast<float>(main_.size()))),
      tables_(make_tables(terms, options)) {
  // Row 0 is for unknown values: it may never be trained, and must add no noise.
  for (std::int64_t table = 0; table < tables_.size(); ++table) {
    std::fill_n(tables_.weights(table).view.as<float>(), rank_, 0);
  }
}

State Factors::arrays(Use use) const {
  State own;
  for (std::int64_t table = 0; table < tables_.size(); ++table) {
    if (!terms_[main_[table]].is_local) continue;
    const std::string name = layout::kFactors + terms_[main_[table]].name;
    own.emplace(name, tables_.weights(table));
    if (use == Use::kServing) continue;
    own.emplace(layout::kMoments + name, tables_.moments(table));
    own.emplace(layout::kCounter + name, tables_.counter(table));
    own.emplace(layout::kPrevIter + name, tables_.prev_iter(table));
  }
  return own;
}

void Factors::save(State& state, Use use) const {
  for (const auto& [name, array] : arrays(use)) {
    const View& from = array.view;
    const auto copy =
        std::make_shared<std::vector<std::byte>>(from.data(), from.data() + bytes_of(from));
    state.emplace(name, SharedView{View(copy->data(), from.dtype(), from.shape()), copy});
  }
  if (use != Use::kServing) put(state, layout::kFactorSteps, std::vector{tables_.step()});
}

void Factors::load(const Stored& stored) {
  const bool trainable = stored.contains(layout::kFactorSteps);
  for (const auto& [name, array] : arrays(trainable ? Use::kTraining : Use::kServing)) {
    const ConstView& from = find_array(stored, name, array.view.dtype());
    check_shape(name, from, array.view.shape());
    check_numbers(name, from, name.starts_with(layout::kFactors) ? Sign::kAny : Sign::kNotNegative);
    std::memcpy(array.view.data(), from.data(), bytes_of(array.view));
  }
  if (trainable) tables_.set_step(get<std::int64_t>(stored, layout::kFactorSteps, {1})[0]);
}

// Twice the sum over pairs is the square of the sum, less the sum of the squares.
void Factors::score(const MainBags& bags, const ColumnShards& shards, Workspace& work,
                    std::span<float> scores) const {
  const std::int64_t rows = std::ssize(scores);
  const std::int64_t width = std::ssize(main_) * rank_;
  work.pooled.resize(rows * width);
  tables_.forward({}, view_of(bags), View(work.pooled.data(), {rows, width}));
  work.sums.assign(rows * rank_, 0);
  work.squares.assign(rows * rank_, 0);
  for (std::int64_t row = 0; row < rows; ++row) {
    float* __restrict sum = &work.sums[row * rank_];
    float* __restrict squares = &work.squares[row * rank_];
    for (std::int64_t at = row * width; at < (row + 1) * width; at += rank_) {
      const float* factor = &work.pooled[at];
      for (std::int64_t k = 0; k < rank_; ++k) {
        sum[k] += factor[k];
        squares[k] += factor[k] * factor[k];
      }
    }
  }
  shards.sum(work.sums);
  for (std::int64_t row = 0; row < rows; ++row) {
    float pairs = 0;
    for (std::int64_t at = row * rank_; at < (row + 1) * rank_; ++at) {
      pairs += (shards.rank == 0 ? work.sums[at] * work.sums[at] : 0) - work.squares[at];
    }
    scores[row] += scale_ * pairs / 2;
  }
}

// The pooled rows are overwritten with their gradients.
void Factors::update(const MainBags& bags, Workspace& work, std::span<const float> gradients) {
  const std::int64_t rows = std::ssize(gradients);
  const std::int64_t width = std::ssize(main_) * rank_;
  for (std::int64_t row = 0; row < rows; ++row) {
    const float* sum = &work.sums[row * rank_];
    const float gradient = gradients[row] * scale_;
    for (std::int64_t at = row * width; at < (row + 1) * width; at += rank_) {
      float* __restrict factor = &work.pooled[at];
      for (std::int64_t k = 0; k < rank_; ++k) factor[k] = gradient * (sum[k] - factor[k]);
    }
  }
  tables_.update({}, ConstView(work.pooled.data(), {rows, width}), view_of(bags));
}

}  // namespace hotrow::trainer
