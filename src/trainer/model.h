// Logistic regression on ids, with an optional factorization machine.
#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "trainer/encoder.h"
#include "trainer/features.h"
#include "trainer/weights.h"

namespace hotrow::trainer {

/// logit = prior + the sum of every field's weight + the dot product of each pair of main fields'
/// factors, scaled by their number. With `rank` 0 there are no factors.
class Model {
 public:
  /// Memory for one batch, kept so that steps do not allocate.
  struct Workspace {
    std::vector<std::int32_t> ids;
    std::vector<std::int32_t> main_ids;
    std::vector<float> weights;
    std::vector<float> factors;
    std::vector<float> factor_sums;
    std::vector<float> logits;
  };

  /// It has no weights until `restart`.
  Model(Encoder encoder, Features features, std::int64_t rank);
  Model(const ColumnSpecs& columns, const CrossSpecs& crosses, std::int64_t rank, State state);
  [[nodiscard]] State save() const;

  /// Forgets all training: it then gives every row about the logit `prior`.
  void restart(float prior, std::uint64_t seed);
  /// Leaves the rows' logits in `work.logits`.
  void forward(const Rows& rows, Workspace& work) const;
  /// One step, after `forward`. `slopes` is the loss's gradient for each logit.
  void update(std::span<const float> slopes, const StepRule& rule, Workspace& work);

  [[nodiscard]] const Encoder& encoder() const { return encoder_; }

 private:
  void add_pairs(Workspace& work) const;
  [[nodiscard]] float pair_scale() const;
  [[nodiscard]] std::int64_t weight_count() const;
  [[nodiscard]] std::int64_t factor_count() const;

  Encoder encoder_;
  Features features_;
  std::int64_t rank_;
  float prior_ = 0;
  Weights linear_;
  Weights factors_;
};

}  // namespace hotrow::trainer
