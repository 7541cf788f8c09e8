// What the reader asks of a whole column: of the label's, and before numbers can be read.
#pragma once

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
