#include "trainer/model/class_weights.h"

#include <algorithm>
#include <cmath>
#include <numeric>
#include <utility>

namespace hotrow::trainer {
namespace {

std::span<float> floats_of(const SharedView& array) {
  return {array.view.as<float>(), static_cast<std::size_t>(array.view.size())};
}

void put_copy(State& state, const std::string& name, const SharedView& array) {
  const std::span<const float> numbers = floats_of(array);
  put(state, name, std::vector(numbers.begin(), numbers.end()), array.view.shape());
}

void load_into(const SharedView& array, const Stored& stored, const std::string& name, Sign sign) {
  const auto numbers = get<float>(stored, name, array.view.shape());
  check_numbers(name, numbers, sign);
  std::ranges::copy(numbers, floats_of(array).begin());
}

}  // namespace

ClassWeights::ClassWeights(std::span<const Term> terms, std::int64_t classes, double recency)
    : Weights(recency), terms_(terms), classes_(classes) {
  const Optimizer adagrad{.rule = "rowwise_adagrad", .initial_accumulator_value = 1};
  for (const bool by_count : {false, true}) {
    for (std::int64_t term = 0; term < std::ssize(terms); ++term) {
      if (by_count && terms[term].values == nullptr) continue;
      const std::int64_t rows = by_count ? kCountBuckets : terms[term].rows();
      tables_.push_back(
          {(by_count ? layout::kCounts : "") + terms[term].name, term, by_count,
           Tables({{rows, classes}}, {.optimizer = adagrad, .init_scale = 0}),
           Tables({{rows, classes + 1}}, {.optimizer = {.rule = "sgd"}, .init_scale = 0})});
    }
  }
}

void ClassWeights::reserve(std::size_t term, std::int64_t rows, std::int64_t most_recycled) {
  detail::follower_of(tables_[term].weights).reserve(0, rows, most_recycled);
  detail::follower_of(tables_[term].lags).reserve(0, rows, most_recycled);
}

void ClassWeights::follow(std::size_t term, const KeyMap& keys, Ids recycled) {
  detail::follower_of(tables_[term].weights).follow(0, keys, recycled);
  detail::follower_of(tables_[term].lags).follow(0, keys, recycled);
}

// Calls `visit(example, row of the table, share)`. `example` counts from the slice's start.
void ClassWeights::for_each_row(const Table& table, const Slice& ids, const auto& visit) {
  const EncodedColumn& encoded = ids.batch->columns[table.term];
  for (std::int64_t example = 0; example < ids.size(); ++example) {
    const auto bag = encoded.of_rows(ids.begin + example, ids.begin + example + 1);
    const float share = item_share(std::ssize(bag));
    for (const Word id : bag) {
      visit(example, std::int64_t{table.by_count ? count_bucket_of(id) : row_of(id)}, share);
    }
  }
}

// Adds `share` of one row's averaged weights to `out`. `total` is the say of all steps.
void ClassWeights::add_average(const float* weights, const float* lags, float total, float share,
                               float* out) const {
  const float past = total == 0 ? 0 : 1 / total;
  const float present = 1 - (past * lags[classes_]);
  for (std::int64_t k = 0; k < classes_; ++k)
    out[k] += share * ((present * weights[k]) + (past * lags[k]));
}

void ClassWeights::score(const Slice& ids, std::span<float> scores) const {
  const float total = settled();
  for (const Table& table : tables_) {
    const auto weights = floats_of(table.weights.weights(0));
    const auto lags = floats_of(table.lags.weights(0));
    for_each_row(table, ids, [&](std::int64_t example, std::int64_t row, float share) {
      add_average(&weights[row * classes_], &lags[row * (classes_ + 1)], total, share,
                  &scores[example * classes_]);
    });
  }
}

void ClassWeights::add_id(std::int64_t term, Word id, float share, std::span<float> scores) const {
  for (const Table& table : tables_) {
    if (table.term != term) continue;
    const std::int64_t row = table.by_count ? count_bucket_of(id) : row_of(id);
    add_average(&floats_of(table.weights.weights(0))[row * classes_],
                &floats_of(table.lags.weights(0))[row * (classes_ + 1)], settled(), share,
                scores.data());
  }
}

void ClassWeights::score_step(const Step& step, std::span<float> scores) {
  const Slice& ids = step.ids;
  for (const Table& table : tables_) {
    const auto weights = floats_of(table.weights.weights(0));
    for_each_row(table, ids, [&](std::int64_t example, std::int64_t row, float share) {
      float* __restrict out = &scores[example * classes_];
      for (std::int64_t k = 0; k < classes_; ++k) out[k] += share * weights[(row * classes_) + k];
    });
  }
}

void ClassWeights::update(const Step& step, std::span<const float> gradients,
                          std::span<const Rate> rates) {
  const Slice& ids = step.ids;
  const float total = settled();
  for (Table& table : tables_) {
    const Rate rate = rates[table.term];
    const float scale = 1 / std::sqrt(rate.start);  // Since the table's moments start at 1.
    const auto weights = floats_of(table.weights.weights(0));
    const auto lags = floats_of(table.lags.weights(0));
    ids_.clear();
    shares_.clear();
    offsets_.assign(ids.size() + 1, 0);
    for_each_row(table, ids, [&](std::int64_t example, std::int64_t row, float share) {
      ids_.push_back(row);
      shares_.push_back(share * scale);
      ++offsets_[example + 1];
      float* __restrict lag = &lags[row * (classes_ + 1)];
      const float say = total - std::exchange(lag[classes_], total);
      if (say == 0) return;
      for (std::int64_t k = 0; k < classes_; ++k) lag[k] += say * weights[(row * classes_) + k];
    });
    std::partial_sum(offsets_.begin(), offsets_.end(), offsets_.begin());
    table.weights.set_lr(table.by_count ? rate.lr * rate.count_share : rate.lr);
    table.weights.update({}, ConstView(gradients.data(), {ids.size(), classes_}),
                         {ids_, offsets_, shares_});
  }
}

std::vector<float> ClassWeights::averages(const Table& table) const {
  const auto weights = floats_of(table.weights.weights(0));
  const auto lags = floats_of(table.lags.weights(0));
  const float total = settled();
  std::vector<float> all(weights.size());
  for (std::int64_t row = 0; row * classes_ < std::ssize(all); ++row) {
    add_average(&weights[row * classes_], &lags[row * (classes_ + 1)], total, 1,
                &all[row * classes_]);
  }
  return all;
}

void ClassWeights::save(State& state, Use use) const {
  for (const Table& table : tables_) {
    const std::string name = layout::kWeights + table.name;
    if (use == Use::kCheckpoint) {
      put_copy(state, name, table.weights.weights(0));
      put_copy(state, layout::kLags + table.name, table.lags.weights(0));
    } else {
      put(state, name, averages(table), table.weights.weights(0).view.shape());
    }
    if (use != Use::kServing) {
      put_copy(state, layout::kMoments + table.name, table.weights.moments(0));
    } else if (table.by_count) {
      // Counts will change no more, so each value takes its count weights into its own.
      const Term& term = terms_[table.term];
      const auto own = floats_of(state.at(layout::kWeights + term.name));
      const auto by_count = floats_of(state.at(name));
      for (std::int64_t at = 0; at < std::ssize(own); ++at) {
        const std::int64_t bucket = term.values->row_count_bucket(at / classes_, false);
        own[at] += by_count[(bucket * classes_) + (at % classes_)];
      }
      std::ranges::fill(by_count, 0);
    }
  }
}

void ClassWeights::load(const Stored& stored) {
  for (const Table& table : tables_) {
    load_into(table.weights.weights(0), stored, layout::kWeights + table.name, Sign::kAny);
    if (const std::string name = layout::kMoments + table.name; stored.contains(name)) {
      load_into(table.weights.moments(0), stored, name, Sign::kNotNegative);
    }
    if (stored.contains(layout::kRowsSeen)) {
      load_into(table.lags.weights(0), stored, layout::kLags + table.name, Sign::kAny);
    } else {
      std::ranges::fill(floats_of(table.lags.weights(0)), 0);
    }
  }
}

}  // namespace hotrow::trainer
