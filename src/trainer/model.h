// Logistic regression on ids, with an optional factorization machine.
#pragma once

#include <cstdint>
#include <memory>
#include <span>
#include <vector>

#include "hotrow/tables.h"
#include "trainer/encoder.h"
#include "trainer/features.h"

namespace hotrow::trainer {

/// logit = prior + the sum of its values', buckets' and crosses' weights + the dot product of each
/// pair of main fields' factors, scaled by their number. With `rank` 0 there are no factors.
class Model {
 public:
  /// Memory for one batch, kept so that steps do not allocate.
  struct Workspace {
    FeatureBatch features;
    std::vector<std::int64_t> offsets;  ///< 0, 1, 2, ...: a field's bags hold one id each.
    std::vector<float> bucket_sums;
    std::vector<float> weights;  ///< `[weighted fields, rows]`
    std::vector<float> factors;  ///< `[main fields, rows, rank]`
    std::vector<float> factor_sums;
    std::vector<float> pairs;
    std::vector<float> logits;
  };

  /// It has no weights until `restart`.
  Model(Encoder encoder, Features features, std::int64_t rank);
  /// A model for scoring: it has no optimiser state.
  Model(const ColumnSpecs& columns, const CrossSpecs& crosses, std::int64_t rank,
        const Stored& stored);
  [[nodiscard]] State save(bool with_optimizer) const;

  /// Forgets all training: it then gives every row about the logit `prior`.
  void restart(float prior, const Optimizer& optimizer, std::uint64_t seed);
  /// Leaves the rows' logits in `work.logits`.
  void forward(const Rows& rows, Workspace& work) const;
  /// One step, after `forward`. `slopes` is the loss's gradient for each logit.
  void update(std::span<const float> slopes, Workspace& work);

  [[nodiscard]] const Encoder& encoder() const { return encoder_; }

 private:
  void add_buckets(Workspace& work) const;
  void update_buckets(std::span<const float> slopes, Workspace& work);
  void update_factors(std::span<const float> slopes, Workspace& work);
  void add_pairs(Workspace& work) const;
  [[nodiscard]] float pair_scale() const;

  Encoder encoder_;
  Features features_;
  std::int64_t rank_;
  float prior_ = 0;
  std::unique_ptr<Tables> linear_;
  std::unique_ptr<Tables> buckets_;
  std::unique_ptr<Tables> factors_;  // Null if `rank_` is 0.
};

}  // namespace hotrow::trainer
