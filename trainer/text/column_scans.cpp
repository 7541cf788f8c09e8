#include "trainer/text/column_scans.h"

#include <algorithm>
#include <array>
#include <limits>
#include <unordered_map>

#include "trainer/text/cells.h"

namespace hotrow::trainer {

std::optional<MarkCounts> count_marks(const TextColumn& column, std::int64_t rows) {
  const std::string_view all = column.joined(rows);
  if (all.find('.') == std::string_view::npos && all.find(',') == std::string_view::npos)
    return std::nullopt;
  MarkCounts counts;
  for (std::int64_t row = 0; row < rows; ++row) {
    const std::string_view cell = trim(column[row]);
    const auto last =
        std::find_if(cell.rbegin(), cell.rend(), [](char c) { return c == '.' || c == ','; });
    if (last == cell.rend()) continue;
    const bool comma = *last == ',';
    const Number number = parse_number(cell, false);
    if (number.form == Number::Form::kText) {
      ++counts.texts;
    } else if (number.value != parse_number(cell, true).value) {
      ++(comma ? counts.unclear_commas : counts.unclear_points);
    } else {
      const bool groups_thousands = std::ranges::count(cell, *last) > 1;
      ++(comma != groups_thousands ? counts.decimal_commas : counts.decimal_points);
    }
  }
  return counts;
}

DistinctCells find_distinct(const TextColumn& column, std::int64_t rows) {
  DistinctCells distinct{{}, std::vector<std::int32_t>(rows)};
  std::unordered_map<std::string_view, std::int32_t> places;
  // A label has a few spellings, which a guess by first byte and length nearly always finds.
  std::array<std::int32_t, 256> guesses{};
  for (std::int64_t row = 0; row < rows; ++row) {
    const std::string_view cell = column[row];
    std::int32_t& guess =
        guesses[static_cast<std::uint8_t>(cell.empty() ? 0 : cell[0] + cell.size())];
    if (row == 0 || distinct.cells[guess] != cell) {
      const auto [place, is_new] =
          places.try_emplace(cell, static_cast<std::int32_t>(places.size()));
      if (is_new) distinct.cells.push_back(cell);
      guess = place->second;
    }
    distinct.indices[row] = guess;
  }
  return distinct;
}

ParsedNumbers parse_numbers(const TextColumn& column, std::int64_t rows, bool decimal_comma) {
  ParsedNumbers parsed{std::vector(rows, std::numeric_limits<double>::quiet_NaN()), {}};
  for (std::int64_t row = 0; row < rows; ++row) {
    const Number number = parse_number(trim(column[row]), decimal_comma);
    if (number.form == Number::Form::kText) {
      parsed.first_text_row = parsed.first_text_row.value_or(row);
    } else if (number.form != Number::Form::kMissing) {
      parsed.values[row] = number.value;
    }
  }
  return parsed;
}

}  // namespace hotrow::trainer
