// The trainer's parts, put together as the command does: from text to scores, and to saved arrays.
#pragma once

#include <memory>
#include <optional>
#include <vector>

#include "trainer/model/model.h"

namespace hotrow::fuzz {

struct Recipe {
  trainer::ColumnSpecs columns;
  trainer::CrossSpecs crosses;
  trainer::Limits limits;
  trainer::Loss loss;
  trainer::FactorOptions factors;
  std::int64_t step_rows = 8;
};

class Learner {
 public:
  explicit Learner(Recipe recipe, const trainer::Stored* stored = nullptr);

  /// One pass, with labels that follow from the rows' numbers.
  void learn(const trainer::TextBatch& text);
  /// What crossing each pair of neighbouring terms would gain on the rows that were learnt last.
  [[nodiscard]] std::vector<double> gains() const;
  [[nodiscard]] std::vector<float> score(const trainer::TextBatch& text) const;
  [[nodiscard]] trainer::State save(trainer::Use use) const;

 private:
  void start_model();

  Recipe recipe_;
  std::shared_ptr<trainer::Encoder> encoder_;
  std::shared_ptr<trainer::Features> features_;
  std::unique_ptr<trainer::Model> model_;
  trainer::RowStore store_{INT64_MAX, -1};
};

trainer::Stored borrow(const trainer::State& state);

}  // namespace hotrow::fuzz
