// The linear part of a model of many classes: a row of weights for each row of each term.
#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <vector>

#include "hotrow/tables.h"
#include "trainer/model/weights.h"

namespace hotrow::trainer {

/// Scores and gradients are `[rows, classes]`. Each term has its own `Tables`, for its own rate.
class ClassWeights final : public Weights {
 public:
  ClassWeights(std::span<const Term> terms, std::int64_t classes, double recency);

  void reserve(std::size_t term, std::int64_t rows, std::int64_t most_recycled) override;
  void follow(std::size_t term, const KeyMap& keys, Ids recycled) override;

  void save(State& state, Use use) const override;
  void load(const Stored& stored) override;

  void score(const Slice& ids, std::span<float> scores) const override;
  void add_id(std::int64_t term, Word id, float share, std::span<float> scores) const override;
  void score_step(const Step& step, std::span<float> scores) override;
  void update(const Step& step, std::span<const float> gradients,
              std::span<const Rate> rates) override;

 private:
  /// The weights of a term's rows, or those of its count buckets.
  struct Table {
    std::string name;
    std::int64_t term;
    bool by_count;
    Tables weights;
    /// A row has the sum of its past weights, each times its say in the average, and then the say
    /// that this covers. It catches up before a step, so untouched rows cost nothing.
    Tables lags;
  };

  static void for_each_row(const Table& table, const Slice& ids, const auto& visit);
  void add_average(const float* weights, const float* lags, float total, float share,
                   float* out) const;
  [[nodiscard]] std::vector<float> averages(const Table& table) const;

  std::span<const Term> terms_;
  std::int64_t classes_;
  std::vector<Table> tables_;  // One for each term, and then those of count buckets.
  std::vector<std::int64_t> ids_;
  std::vector<std::int64_t> offsets_;
  std::vector<float> shares_;
};

}  // namespace hotrow::trainer
