// What the text of one cell means. Saved models depend on it.
#pragma once

#include <cstdint>
#include <string_view>

namespace hotrow::trainer {

/// What the readers put between the items of a list that was stored as one.
inline constexpr std::string_view kListSeparator = "\x1f";

// The usual cells are settled inline, since a call costs as much as their work.
namespace cell_detail {
std::string_view strip_spaces(std::string_view cell);
std::string_view respell(std::string_view cell);
}  // namespace cell_detail

/// Without the white space around it.
inline std::string_view trim(std::string_view cell) {
  const auto printable = [](char c) { return c > ' ' && c <= '~'; };
  if (cell.empty() || (printable(cell.front()) && printable(cell.back()))) return cell;
  return cell_detail::strip_spaces(cell);
}

struct Number {
  enum class Form : std::uint8_t {
    kPlain,
    kCode,     ///< Digits that a float would spoil: 007, 12345e67, or more than 15 of them.
    kMissing,  ///< Blank, NA, ?, null, nan, inf and the like.
    kText,
  };
  Form form = Form::kText;
  double value = 0;  ///< Only for kPlain and kCode.
};

/// Reads a trimmed cell. `decimal_comma` only settles the forms that have two readings.
Number parse_number(std::string_view cell, bool decimal_comma);

/// Whether a trimmed cell is blank, NA or the like.
inline bool is_missing(std::string_view cell) {
  return parse_number(cell, false).form == Number::Form::kMissing || cell == "NaT";
}

/// The category of a trimmed cell, whichever program wrote it: 1 and 1.0 are the same, as are True,
/// TRUE and true, and a date and its midnight. 007 and 7 are not.
inline std::string_view category_name(std::string_view cell) {
  const std::size_t size = cell.size();
  if (size < 3) return cell;
  // No short cuts, since hexadecimal ids would make each test on its own hard to predict.
  const auto is = [&](std::size_t from_end, char c) { return int{cell[size - from_end] == c}; };
  const int zeros = is(1, '0') & (is(2, '0') | is(2, '.') | is(2, ','));
  const int boolean = int{size - 4 < 2} & (is(1, 'e') | is(1, 'E'));
  return (zeros | boolean) != 0 ? cell_detail::respell(cell) : cell;
}

}  // namespace hotrow::trainer
