// Reads a step's rows of one column into keys and numbers. Each thread has its own.
#pragma once

#include <array>
#include <cstdint>
#include <span>
#include <string_view>
#include <vector>

#include "trainer/features/cell_groups.h"
#include "trainer/features/column.h"
#include "trainer/features/word_bags.h"

namespace hotrow::trainer {

/// Turns one column's cells into keys and numbers.
class ColumnReader {
 public:
  /// Some rows of a column: `CellGroups::kMostRows` at most.
  struct Step {
    const TextColumn* cells;
    bool decimal_comma;
    std::int64_t begin;
    std::int64_t end;
  };

  /// Fills those rows of the column's encoded columns, and counts and admits their values.
  void update(Column& column, const Step& step, Batch& rows, ColumnReport& report);
  void lookup(const Column& column, const Step& step, Batch& rows, ColumnReport& report);

  /// How often `update` would count a value.
  static std::int64_t count_keys(const Column& column, const Step& step);

 private:
  KeySpan read(const Column& column, const Step& step, Batch& rows, ColumnReport& report);
  void read_integers(const Column& column, const Step& step, ColumnReport& report);
  void read_dates(const Column& column, const Step& step, ColumnReport& report);
  void read_bags(const Step& step, std::string_view separator, EncodedColumn& encoded);
  void read_words(const Step& step, Part part, EncodedColumn& encoded);
  [[nodiscard]] std::string_view spelling(const Column& column, const Step& step,
                                          std::int64_t at) const;
  void write_codes(const Column& column, const Step& step, Batch& rows) const;

  CellGroups groups_;
  WordBags word_bags_;
  // For each group of cells, or in a column of lists for each item.
  std::vector<std::string_view> items_;
  std::vector<std::array<char, 16>> moments_;
  std::vector<std::uint64_t> keys_;
  std::vector<Word> words_;
};

}  // namespace hotrow::trainer
