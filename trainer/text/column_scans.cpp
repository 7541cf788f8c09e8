#include "trainer/text/column_scans.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <limits>
#include <unordered_map>

#include "trainer/text/cells.h"
#include "trainer/text/dates.h"
#include "trainer/text/vectors.h"

namespace hotrow::trainer {

namespace {

// A column's dates under one order, and how often they go forward and back.
struct DateRun {
  std::int64_t dates = 0;
  std::int64_t rises = 0;
  std::int64_t falls = 0;
  DateTime last;

  void add(const std::optional<DateTime>& next) {
    if (!next) return;
    rises += static_cast<int>(dates > 0 && *next > last);
    falls += static_cast<int>(dates > 0 && *next < last);
    last = *next;
    ++dates;
  }
  [[nodiscard]] bool is_in_order() const {
    return std::max(rises, falls) > 20 * (1 + std::min(rises, falls));
  }
};

}  // namespace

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

std::int64_t count_filled(const TextColumn& column, std::int64_t rows, std::int64_t most) {
  std::int64_t filled = 0;
  for (std::int64_t row = 0; row < rows && filled < most; ++row) {
    filled += static_cast<int>(!is_missing(trim(column[row])));
  }
  return filled;
}

DateCounts count_dates(const TextColumn& column, std::int64_t rows) {
  constexpr std::int64_t kPatience = 100;
  DateCounts counts;
  DateRun day_first;
  DateRun month_first;
  for (std::int64_t row = 0; row < rows; ++row) {
    const std::string_view cell = trim(column[row]);
    if (is_missing(cell)) continue;
    ++counts.filled;
    counts.clear += static_cast<int>(parse_date(cell, DateOrder::kUnknown).has_value());
    counts.numbers += static_cast<int>(parse_number(cell, false).form != Number::Form::kText);
    day_first.add(parse_date(cell, DateOrder::kDayFirst));
    month_first.add(parse_date(cell, DateOrder::kMonthFirst));
    if (counts.filled > kPatience + (2 * std::max(day_first.dates, month_first.dates))) break;
  }
  counts.day_first = day_first.dates;
  counts.month_first = month_first.dates;
  counts.are_in_order =
      (day_first.dates > month_first.dates ? day_first : month_first).is_in_order();
  return counts;
}

std::int64_t vector_length(const TextColumn& column, std::int64_t rows) {
  constexpr std::int64_t kVectorsJudged = 1000;
  std::vector<Number> elements;
  std::vector<std::int64_t> lengths;
  bool fractions = false;
  for (std::int64_t row = 0; row < rows && std::ssize(lengths) < kVectorsJudged; ++row) {
    const std::string_view cell = trim(column[row]);
    if (is_missing(cell) || cell == "[]") continue;
    parse_vector(cell, elements);
    lengths.push_back(std::ssize(elements));
    for (const Number& each : elements)
      fractions = fractions || each.value != std::floor(each.value);
  }
  if (!fractions) return 0;
  std::ranges::sort(lengths);
  const std::int64_t usual = lengths[lengths.size() / 2];
  return 100 * std::ranges::count(lengths, usual) >= 99 * std::ssize(lengths) ? usual : 0;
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
