// Turns text cells into encoded rows.
#pragma once

#include <cstdint>
#include <functional>
#include <span>
#include <string>
#include <tuple>
#include <vector>

#include "trainer/batch.h"
#include "trainer/budget.h"
#include "trainer/kinds.h"
#include "trainer/spellings.h"
#include "trainer/text_batch.h"
#include "trainer/values.h"

namespace hotrow::trainer {

/// Each column's name and kind, and what separates the items in a cell of `Kind::kMulti`.
using ColumnSpecs = std::vector<std::tuple<std::string, Kind, std::string>>;

struct Column {
  std::string name;
  Kind kind;
  std::string separator;
  Values values;  ///< By `name_key`, or in an integer column by `number_key`.
  Spellings spellings = {};
  std::int64_t value_lane = 0;   ///< Holds codes, if `has_values()`.
  std::int64_t number_lane = 0;  ///< Holds floats, NaN for missing, if `has_numbers()`.
  bool is_local = true;          ///< Whether this rank owns it.
  bool left_out = false;         ///< It keeps its lane, but is no part of the model.

  [[nodiscard]] bool has_values() const { return kind != Kind::kNumeric; }
  [[nodiscard]] bool has_numbers() const {
    return kind == Kind::kNumeric || kind == Kind::kInteger;
  }
  [[nodiscard]] bool is_read() const { return is_local && !left_out; }
  [[nodiscard]] std::string values_name() const { return "values/" + name; }
};

/// What the user should hear about one column of one batch.
struct ColumnReport {
  std::int64_t unseen = 0;  ///< Cells with no value that the vocabulary has.
  std::int64_t texts = 0;   ///< Cells that should have been numbers, and count as missing.
  std::int64_t first_text_row = 0;
};

class Encoder {
 public:
  /// It starts empty unless `stored` is given.
  Encoder(const ColumnSpecs& specs, const Limits& limits, const Stored* stored, Team team);
  Encoder(const Encoder&) = delete;
  Encoder& operator=(const Encoder&) = delete;
  ~Encoder() = default;

  void save(State& state, Use use) const;

  /// Counts and admits values. `text` has the columns of `columns()`, in order. Labels are zeroed.
  /// The caller's thread first runs `meanwhile`: a further thread for that would leave the others
  /// waiting for whichever it displaced.
  std::vector<ColumnReport> update(const TextBatch& text, Batch& rows,
                                   const std::function<void()>& meanwhile);
  /// Here `text` lacks the columns that were left out.
  std::vector<ColumnReport> lookup(const TextBatch& text, Batch& rows) const;

  /// Call after the last `update` before rows are used.
  void mirror();

  /// Forgets a column's values. Rows keep their lanes, so those already encoded stay good.
  void leave_out(const std::string& name);

  [[nodiscard]] std::span<Column> columns() { return columns_; }
  [[nodiscard]] const Limits& limits() const { return limits_; }
  [[nodiscard]] const Team& team() const { return team_; }

 private:
  void shape(const TextBatch& text, std::size_t columns, Batch& rows) const;
  std::int64_t consult_budget(const TextBatch& text, std::int64_t begin);
  void share(Batch& rows, std::vector<ColumnReport>& reports) const;

  Limits limits_;
  Team team_;
  Budget budget_;
  std::vector<Column> columns_;
  std::int64_t lanes_ = 0;
};

}  // namespace hotrow::trainer
