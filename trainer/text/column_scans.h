// What the reader asks of a whole column: of the label's, and before cells can be read.
#pragma once

#include <algorithm>
#include <cstdint>
#include <optional>
#include <string_view>
#include <vector>

#include "trainer/text/text_batch.h"

namespace hotrow::trainer {

/// The cells that hold a point or a comma, by what they say of the decimal mark.
struct MarkCounts {
  std::int64_t texts = 0;
  std::int64_t decimal_commas = 0;  ///< 1,5 or 1.234.567
  std::int64_t decimal_points = 0;  ///< 1.5 or 1,234,567
  std::int64_t unclear_commas = 0;  ///< 1,234
  std::int64_t unclear_points = 0;  ///< 1.234
};

/// None if there is no such cell, which is quick to find.
std::optional<MarkCounts> count_marks(const TextColumn& column, std::int64_t rows);

/// The cells that are not missing, up to `most`.
std::int64_t count_filled(const TextColumn& column, std::int64_t rows, std::int64_t most);

/// The cells that are not missing, and those that are dates under each `DateOrder`.
struct DateCounts {
  std::int64_t filled = 0;
  std::int64_t numbers = 0;  ///< Such as 20240131, which may as well be ids
  std::int64_t clear = 0;    ///< With no order given
  std::int64_t day_first = 0;
  std::int64_t month_first = 0;
  bool are_in_order = false;  ///< Whether many dates rise, and next to none fall; or the reverse.

  [[nodiscard]] bool are_most() const {
    const std::int64_t dates = std::max({clear, day_first, month_first});
    return dates > 0 && 10 * dates >= 9 * filled;
  }
};

/// It stops once it is plain that most cells are not dates.
DateCounts count_dates(const TextColumn& column, std::int64_t rows);

/// The length of the cells, if nearly all are vectors of one length and some have fractions; or 0.
std::int64_t vector_length(const TextColumn& column, std::int64_t rows);

struct DistinctCells {
  std::vector<std::string_view> cells;  ///< In order of arrival.
  std::vector<std::int32_t> indices;    ///< Each row's place in `cells`.
};

DistinctCells find_distinct(const TextColumn& column, std::int64_t rows);

struct ParsedNumbers {
  std::vector<double> values;  ///< NaN where a cell is missing or text.
  std::optional<std::int64_t> first_text_row;
};

ParsedNumbers parse_numbers(const TextColumn& column, std::int64_t rows, bool decimal_comma);

}  // namespace hotrow::trainer
