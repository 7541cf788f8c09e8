// One bound on the values of many columns, or of many crosses.
#pragma once

#include <cstdint>
#include <optional>
#include <span>

#include "trainer/features/column_shards.h"
#include "trainer/features/values.h"

namespace hotrow::trainer {

struct Limits {
  double min_count = 1;
  std::int64_t max_values = 1;
  /// In rows. By default counts are exact until the budget is spent, and then it is `max_values`.
  std::optional<double> halflife;
};

/// Vocabularies grow freely until together they nearly fill the budget. Each then keeps its size,
/// and evicts; what is left goes to the small ones, which may yet meet new values.
class Budget {
 public:
  static constexpr std::int64_t kMostStepRows = 4096;

  Budget(const Limits& limits, std::int64_t vocabularies);

  /// The rows that make one step of a vocabulary, unless it is a long one.
  [[nodiscard]] std::int64_t step_rows() const { return step_rows_; }
  /// Whether, while there is room, steps may be of any length: no count cools or waits.
  [[nodiscard]] bool is_timeless() const { return !limits_.halflife && limits_.min_count <= 1; }
  /// For a vocabulary that is made or loaded.
  [[nodiscard]] const KeyMapOptions& options() const { return options_; }
  /// If so, it has no more to do.
  [[nodiscard]] bool is_spent() const { return spent_; }
  /// Whether `enforce` would do nothing in steps that together bring `keys` keys.
  [[nodiscard]] bool has_room(std::span<Values* const> own, std::int64_t keys,
                              const ColumnShards& shards) const;
  /// Call before each step, which brings `keys` keys to this rank's vocabularies.
  void enforce(std::span<Values* const> own, std::int64_t keys, const ColumnShards& shards);

 private:
  Limits limits_;
  std::int64_t step_rows_;
  KeyMapOptions options_;
  bool spent_ = false;
};

}  // namespace hotrow::trainer
