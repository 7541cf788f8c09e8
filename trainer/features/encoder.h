// Turns text cells into encoded rows.
#pragma once

#include <cstdint>
#include <functional>
#include <span>
#include <string>
#include <tuple>
#include <vector>

#include "trainer/features/batch.h"
#include "trainer/features/budget.h"
#include "trainer/features/column.h"
#include "trainer/text/text_batch.h"

namespace hotrow::trainer {

/// Each column's name and kind, and its format. See `ColumnSpec`.
using ColumnSpecs = std::vector<std::tuple<std::string, Kind, std::string>>;

/// Has a vocabulary for each column, and turns cells into codes and floats.
class Encoder {
 public:
  /// It starts empty unless `stored` is given.
  Encoder(const ColumnSpecs& specs, const Limits& limits, const Stored* stored,
          ColumnShards shards);
  Encoder(const Encoder&) = delete;
  Encoder& operator=(const Encoder&) = delete;
  ~Encoder() = default;

  void save(State& state, Use use) const;

  /// Counts and admits values. `text` has a column for each spec, in order. Labels are zeroed.
  /// With `long_steps`, rows that all fit the budget are one step, in which more cells are equal.
  /// The calling thread first runs `meanwhile`, and may sleep there to leave its CPU to another.
  std::vector<ColumnReport> update(const TextBatch& text, Batch& rows, bool long_steps = false,
                                   const std::function<void()>& meanwhile = {});
  /// Here `text` lacks the columns that were left out.
  std::vector<ColumnReport> lookup(const TextBatch& text, Batch& rows) const;

  /// Call after the last `update` before rows are used.
  void mirror();

  /// Forgets a column's values. Rows keep their encoded columns, so those already encoded stay
  /// good.
  void leave_out(const std::string& name);

  /// The parts of the input's columns.
  [[nodiscard]] std::span<Column> columns() { return columns_; }
  [[nodiscard]] const Limits& limits() const { return limits_; }
  [[nodiscard]] const ColumnShards& shards() const { return shards_; }

 private:
  void shape(const TextBatch& text, std::size_t columns, Batch& rows) const;
  [[nodiscard]] std::vector<ColumnReport> by_input(const std::vector<ColumnReport>& reports,
                                                   bool with_left_out) const;
  std::int64_t consult_budget(const TextBatch& text, std::int64_t begin);
  void share(Batch& rows, std::vector<ColumnReport>& reports) const;

  Limits limits_;
  ColumnShards shards_;
  std::vector<Kind> input_kinds_;
  Budget budget_;
  std::vector<Column> columns_;
  std::int64_t encoded_count_ = 0;
};

}  // namespace hotrow::trainer
