// The model: a prior, a weight for each term, and optional factors.
#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "trainer/features/features.h"
#include "trainer/model/factors.h"
#include "trainer/model/loss.h"
#include "trainer/model/weights.h"

namespace hotrow::trainer {

/// A further part of the model, which lives outside it. It adds to `scores`, and if it is given
/// `targets`, takes a step of its own, in which the examples may have `weights`. It is only ever
/// called on the caller's thread.
using DenseHead =
    std::function<void(const MainBags& bags, std::span<float> scores,
                       std::span<const float> targets, std::span<const float> weights)>;

/// A model's weights, and one step of training them.
class Model {
 public:
  /// One thread's memory, kept so that steps do not allocate.
  struct Workspace {
    MainBags bags;
    Factors::Workspace factors;
    std::vector<float> scores;
    std::vector<float> targets;
    std::vector<float> weights;
  };

  /// It has learnt nothing. See `Weights` for `recency`. With a rank of 0 there are no factors.
  Model(std::shared_ptr<Features> features, const Loss& loss, double recency,
        const FactorOptions& factors);

  /// Call after `Features::admit`. Returns, by term, the rows that changed hands.
  std::map<std::string, std::vector<std::int64_t>> follow();

  /// What training changes. `Features` saves the rest.
  void save(State& state, Use use) const;
  void load(const Stored& stored);

  /// From the averaged weights, without the dense head's part.
  void score(const Slice& ids, Workspace& work, std::span<float> scores) const;
  /// One step. Returns the sum of the rows' losses before it; if that is not finite, it takes none.
  /// The examples' weights are divided by `mean_weight`.
  double learn(const Step& step, std::span<const Rate> rates, double mean_weight,
               const DenseHead& dense_head);
  /// Whether nearly all of a step of this many rows is shared among threads.
  [[nodiscard]] bool shares_step(std::int64_t rows) const {
    return !factors_ && weights_->workers(rows) > 1;
  }

  [[nodiscard]] const Features& features() const { return *features_; }
  [[nodiscard]] const Weights& weights() const { return *weights_; }
  [[nodiscard]] const Loss& loss() const { return loss_; }
  /// How many scores an example has.
  [[nodiscard]] std::int64_t width() const { return std::ssize(priors_of(loss_)); }
  [[nodiscard]] std::int64_t rows_seen() const { return weights_->rows_seen(); }

 private:
  void start_scores(std::span<float> scores) const;
  void finish_scores(const Slice& ids, Workspace& work, std::span<float> scores) const;

  std::shared_ptr<Features> features_;
  Loss loss_;
  std::unique_ptr<Weights> weights_;
  std::optional<Factors> factors_;
  Workspace work_;
};

}  // namespace hotrow::trainer
