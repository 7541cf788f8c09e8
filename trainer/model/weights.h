// What a model needs of its terms' weights, whether a row of them is one number or one per class.
#pragma once

#include <cmath>
#include <cstdint>
#include <span>

#include "tables/follower.h"
#include "trainer/features/features.h"

namespace hotrow::trainer {

/// A term's step is `lr * g / sqrt(start + the sum of g^2)`. Of many classes, g^2 is their mean.
struct Rate {
  float lr = 0;
  float start = 1;
  float count_share = 1;  ///< Of `lr`, for the term's count weights if there are many classes.
};

/// The examples of one step, as ids.
struct Step {
  Slice ids;
  Slice next;          ///< Those of the step that follows at once, if one does. It may be empty.
  bool was_announced;  ///< Whether `ids` were the last step's `next`.
};

/// Weights for each row of each term, trained by Adagrad and averaged over the steps. It follows
/// the vocabularies with a table for each term.
class Weights : public detail::Follower {
 public:
  /// The first `x` of the steps have `x^recency` of the say in the average.
  explicit Weights(double recency) : recency_(recency) {}

  /// Shares out the terms among threads, by their present sizes. Call it after `follow`.
  virtual void deal() {}
  /// The threads that a step of this many rows deserves.
  [[nodiscard]] virtual int workers(std::int64_t /*rows*/) const { return 1; }

  virtual void save(State& state, Use use) const = 0;
  virtual void load(const Stored& stored) = 0;

  /// Adds to `scores`, from the averaged weights.
  virtual void score(const Slice& ids, std::span<float> scores) const = 0;
  /// The same, for one id of one example.
  virtual void add_id(std::int64_t term, Word id, float share, std::span<float> scores) const = 0;
  /// Adds to `scores`, from the weights that are being trained.
  virtual void score_step(const Step& step, std::span<float> scores) = 0;
  /// One step. `gradients` is the loss's gradient for each score.
  virtual void update(const Step& step, std::span<const float> gradients,
                      std::span<const Rate> rates) = 0;

  [[nodiscard]] std::int64_t rows_seen() const { return rows_seen_; }
  void set_rows_seen(std::int64_t rows) { rows_seen_ = rows; }

 protected:
  /// The say of the steps so far, in a unit that fits a float from a few rows to trillions.
  [[nodiscard]] float settled() const {
    return static_cast<float>(std::pow(static_cast<double>(rows_seen_) / 1e6, recency_));
  }

 private:
  double recency_;
  std::int64_t rows_seen_ = 0;
};

/// The share of its row's score that each item of a bag has.
inline float item_share(std::int64_t items) {
  return 1 / __builtin_sqrtf(static_cast<float>(items));
}

}  // namespace hotrow::trainer
