// A table of weights with its optimiser.
#pragma once

#include <cstdint>
#include <span>
#include <vector>

namespace hotrow::trainer {

struct StepRule {
  double lr = 0;
  double l2 = 0;  ///< The pull to zero that a row gets in a half-life, however often it is used.
  double halflife = 1;  ///< Of the counter, in steps.
};

/// Row-wise Adagrad with counter-aware decay. Its state is allocated by the first update.
class Weights {
 public:
  Weights() = default;
  Weights(std::vector<float> values, std::int64_t width);

  /// Replaces `out` with the rows that `ids` names.
  void gather(std::span<const std::int32_t> ids, std::vector<float>& out) const;
  /// One step. `grad` has a row for each id.
  void update(std::span<const std::int32_t> ids, std::span<const float> grad, const StepRule& rule);

  [[nodiscard]] const std::vector<float>& values() const { return values_; }

 private:
  std::vector<float> values_;
  std::int64_t rows_ = 0;
  std::int64_t width_ = 1;
  std::vector<float> moment_;
  std::vector<std::int64_t> last_step_;
  std::vector<double> counter_;
  std::int64_t step_ = 0;
};

}  // namespace hotrow::trainer
