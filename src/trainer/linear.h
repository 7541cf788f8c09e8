// A weight for each row of each term, trained by Adagrad and averaged over the steps.
#pragma once

#include <array>
#include <cstdint>
#include <span>
#include <vector>

#include "runtime/memory.h"
#include "trainer/features.h"

namespace hotrow::trainer {

/// A term's step is `lr * g / sqrt(start + the sum of g^2)`.
struct Rate {
  float lr = 0;
  float start = 1;
};

/// `Tables` would sort each batch's ids, which for rows of one number costs several times the
/// update. Here a row's gradient is summed in the cache line that holds its weight.
class Linear {
 public:
  /// The first `x` of the steps have `x^recency` of the say in the average.
  Linear(std::span<const Term> terms, double recency);

  /// Makes room for new rows, and clears those that changed hands.
  void follow(std::int64_t term, std::span<const std::int64_t> recycled);

  void save(State& state, Use use) const;
  void load(const Stored& stored);

  /// Adds to `scores`: from the weights that are being trained, or else from their averages.
  void score(const Slice& ids, bool averaged, std::span<float> scores) const;
  /// One step. `slopes` is the loss's gradient for each score. `coming` is only prefetched.
  void update(const Slice& ids, const Slice& coming, std::span<const float> slopes,
              std::span<const Rate> rates);

  [[nodiscard]] std::int64_t rows_seen() const { return rows_seen_; }

 private:
  struct Slot {
    float weight;
    float moment;
    /// Each change of the weight, times the share of the average that was settled by then. The
    /// average is the weight less this over the total, so untouched rows cost nothing.
    float lag;
    float gradient;  ///< 0 between steps.
  };
  struct Table {
    Buffer memory = Buffer::zeros(sizeof(Slot));
    std::int64_t rows = 0;
    std::array<Slot, kGrades> by_grade{};  ///< The count weights.

    [[nodiscard]] Slot* slots() const { return reinterpret_cast<Slot*>(memory.data()); }
  };

  [[nodiscard]] float settled() const;
  [[nodiscard]] float lag_factor() const;
  std::span<const Word> add_gradients(const Slice& ids, const Slice& coming, std::int64_t term,
                                      std::span<const float> slopes);
  void save_slots(State& state, const std::string& name, std::span<const Slot> slots,
                  Use use) const;
  static void load_slots(const Stored& stored, const std::string& name, std::span<Slot> slots);

  std::span<const Term> terms_;
  double recency_;
  std::vector<Table> tables_;
  std::int64_t rows_seen_ = 0;
  std::vector<Word> touched_;
};

/// The share of its row's score that each item of a bag has.
inline float item_share(std::int64_t items) {
  return 1 / __builtin_sqrtf(static_cast<float>(items));
}

}  // namespace hotrow::trainer
