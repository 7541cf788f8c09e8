// A weight for each row of each term, trained by Adagrad and averaged over the steps.
#pragma once

#include <array>
#include <cstdint>
#include <span>
#include <vector>

#include "runtime/memory.h"
#include "trainer/model/weights.h"

namespace hotrow::trainer {

/// The linear part of a model. `Tables` would group each batch's ids, which for rows of one number
/// costs several times the update. Here a row's gradient is summed in the line that holds its
/// weight.
class Linear final : public Weights {
 public:
  Linear(std::span<const Term> terms, double recency);

  void reserve(std::size_t term, std::int64_t rows, std::int64_t most_recycled) override;
  void follow(std::size_t term, const KeyMap& keys, Ids recycled) override;
  void deal() override;
  [[nodiscard]] int workers(std::int64_t rows) const override;

  void save(State& state, Use use) const override;
  void load(const Stored& stored) override;

  void score(const Slice& ids, std::span<float> scores) const override;
  void add_id(std::int64_t term, Word id, float share, std::span<float> scores) const override;
  void score_step(const Step& step, std::span<float> scores) override;
  void update(const Step& step, std::span<const float> gradients,
              std::span<const Rate> rates) override;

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
    Buffer memory = Buffer::zeros(sizeof(Slot), Pages::kSmallAtFirst);
    std::int64_t rows = 0;
    std::int64_t dealt_bytes = 0;
    std::array<Slot, kCountBuckets> by_count_bucket{};  ///< The count weights.

    [[nodiscard]] Slot* slots() const { return reinterpret_cast<Slot*>(memory.data()); }
  };

  /// Terms that one thread scores and updates. They do not depend on the number of threads, since
  /// they decide how a score is rounded.
  struct alignas(kCacheLine) Part {
    std::vector<std::int64_t> terms;
    bool is_light = false;  ///< Then its terms are no bags, and all or none have count weights.
    std::vector<float> scores;
    std::vector<std::int64_t> small_terms;
    std::vector<Word> touched;
  };
  /// Each of these keeps to one thread, so that its rows stay in that one's cache. The light parts
  /// follow, and go to whichever thread is done first.
  static constexpr int kHeavyParts = 4;

  void for_each_part(std::int64_t rows, const auto& visit);
  /// Whether a step moves every row of the term's table, which is quicker than listing some.
  [[nodiscard]] bool is_small(const Slice& ids, std::int64_t term) const;
  void score_term(const Slice& ids, std::int64_t term, float* scores) const;
  template <bool kHasCounts, std::size_t kTerms>
  void score_together(const Slice& ids, std::span<const std::int64_t, kTerms> terms,
                      float* scores) const;
  void score_light_part(const Slice& ids, Part& part) const;
  template <std::size_t kTerms>
  void add_small_gradients(const Slice& ids, std::span<const std::int64_t, kTerms> terms,
                           std::span<const float> gradients);
  std::span<const Word> add_gradients(const Step& step, std::int64_t term,
                                      std::span<const float> gradients, std::vector<Word>& room);
  void update_term(const Step& step, std::int64_t term, std::span<const float> gradients, Rate rate,
                   float past, std::vector<Word>& room);
  [[nodiscard]] float lag_factor() const;
  void save_slots(State& state, const std::string& name, std::span<const Slot> slots,
                  Use use) const;
  static void load_slots(const Stored& stored, const std::string& name, std::span<Slot> slots);

  std::span<const Term> terms_;
  std::vector<Table> tables_;
  std::vector<Part> parts_;
};

}  // namespace hotrow::trainer
