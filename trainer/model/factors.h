// A factorization machine: the dot product of the rows of each pair of main terms.
#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "hotrow/tables.h"
#include "trainer/features/features.h"

namespace hotrow::trainer {

/// The ids of the main terms, as `Tables` and `EmbeddingBagCollection` take them. Those of
/// another rank's terms are empty.
struct MainBags {
  std::vector<std::int64_t> ids;
  std::vector<std::int64_t> offsets;
  std::vector<float> weights;

  void fill(std::span<const Term> terms, const Slice& slice);
};

struct FactorOptions {
  std::int64_t rank = 0;
  double lr = 0;
  double l2 = 0;  ///< The pull to zero that a row gets in a half-life, however often it is used.
  double halflife = 1;  ///< Of the row counter, in steps.
  std::uint64_t seed = 0;
};

/// The factors of a model: a row for each id of each main term.
class Factors {
 public:
  /// Memory for one batch, kept so that steps do not allocate.
  struct Workspace {
    std::vector<float> pooled;  ///< `[rows, main terms, rank]`
    std::vector<float> sums;    ///< `[rows, rank]`
    std::vector<float> squares;
  };

  Factors(std::span<const Term> terms, const FactorOptions& options);

  /// It has a table for each main term, in their order.
  [[nodiscard]] detail::Follower& follower() const { return detail::follower_of(tables_); }

  void save(State& state, Use use) const;
  void load(const Stored& stored);

  /// Adds this rank's part.
  void score(const MainBags& bags, const ColumnShards& shards, Workspace& work,
             std::span<float> scores) const;
  /// One step, after `score`.
  void update(const MainBags& bags, Workspace& work, std::span<const float> gradients);

 private:
  [[nodiscard]] State arrays(Use use) const;

  std::span<const Term> terms_;
  std::vector<std::int64_t> main_;  // The term of each table.
  std::int64_t rank_;
  float scale_;
  Tables tables_;
};

}  // namespace hotrow::trainer
