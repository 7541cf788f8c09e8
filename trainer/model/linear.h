// A weight for each row of each term, trained by Adagrad and averaged over the steps.
#pragma once

#include <array>
#include <cstdint>
#include <span>
#include <vector>

#include "runtime/memory.h"
#include "tables/follower.h"
#include "trainer/features/features.h"

namespace hotrow::trainer {

/// A term's step is `lr * g / sqrt(start + the sum of g^2)`.
struct Rate {
  float lr = 0;
  float start = 1;
};

/// The linear part of a model. `Tables` would group each batch's ids, which for rows of one number
/// costs several times the update. Here a row's gradient is summed in the line that holds its
/// weight.
class Linear final : public detail::Follower {
 public:
  /// The first `x` of the steps have `x^recency` of the say in the average.
  Linear(std::span<const Term> terms, double recency);

  void reserve(std::size_t term, std::int64_t rows, std::int64_t most_recycled) override;
  void follow(std::size_t term, const KeyMap& keys, Ids recycled) override;
  /// Shares out the terms by their present sizes. Call it after `follow`.
  void deal();

  void save(State& state, Use use) const;
  void load(const Stored& stored);

  /// Adds to `scores`, from the averaged weights.
  void score(const Slice& ids, std::span<float> scores) const;
  /// Adds to `scores`, from the weights that are being trained.
  void score_step(const Slice& ids, std::span<float> scores);
  /// One step. `gradients` is the loss's gradient for each score. `coming` is only prefetched.
  void update(const Slice& ids, const Slice& coming, std::span<const float> gradients,
              std::span<const Rate> rates);

  [[nodiscard]] std::int64_t rows_seen() const { return rows_seen_; }
  /// The threads that a step of this many rows deserves.
  [[nodiscard]] int workers(std::int64_t rows) const;

 private:
  struct Slot {
    float weight;
    float moment;
    /// Each change of the weight, times the share of the average that was settled by then. The
    /// average is the weight less this over the total, so untouched rows cost nothing.
    float lag;
    float gradient;  ///< 0 between steps.
  };
  struct alignas(kCacheLine) Table {
    Buffer memory = Buffer::zeros(sizeof(Slot));
    std::int64_t rows = 0;
    std::array<Slot, kCountBuckets> by_count_bucket{};  ///< The count weights.

    [[nodiscard]] Slot* slots() const { return reinterpret_cast<Slot*>(memory.data()); }
  };

  /// Terms that one thread scores and updates, so that their rows stay in its cache. Their number
  /// is fixed, since it decides how a score is rounded.
  struct alignas(kCacheLine) Part {
    std::vector<std::int64_t> terms;
    std::vector<float> scores;
    std::vector<Word> touched;
  };
  static constexpr int kParts = 4;

  void for_each_part(std::int64_t rows, const auto& visit);
  void update_term(const Slice& ids, const Slice& coming, std::int64_t term,
                   std::span<const float> gradients, Rate rate, float past,
                   std::vector<Word>& room);
  [[nodiscard]] float settled() const;
  [[nodiscard]] float lag_factor() const;
  std::span<const Word> add_gradients(const Slice& ids, const Slice& coming, std::int64_t term,
                                      std::span<const float> gradients, std::vector<Word>& room);
  void save_slots(State& state, const std::string& name, std::span<const Slot> slots,
                  Use use) const;
  static void load_slots(const Stored& stored, const std::string& name, std::span<Slot> slots);

  std::span<const Term> terms_;
  double recency_;
  std::vector<Table> tables_;
  std::int64_t rows_seen_ = 0;
  std::array<Part, kParts> parts_;
};

/// The share of its row's score that each item of a bag has.
inline float item_share(std::int64_t items) {
  return 1 / __builtin_sqrtf(static_cast<float>(items));
}

}  // namespace hotrow::trainer
