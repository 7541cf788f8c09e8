#include "trainer/text/cells.h"

#include <algorithm>
#include <array>
#include <bit>
#include <cerrno>
#include <charconv>
#include <cmath>
#include <cstdlib>
#include <optional>
#include <string>

#ifdef __APPLE__
#include <xlocale.h>
#endif

namespace hotrow::trainer {
namespace {

using namespace std::string_view_literals;
using Form = Number::Form;

constexpr std::size_t kExactDigits = 15;

constexpr std::array kSpaces{" "sv, "\t"sv, "\n"sv, "\u00a0"sv, "\u202f"sv};
constexpr std::array kGroupMarks{","sv, "."sv, " "sv, "'"sv, "\u00a0"sv, "\u202f"sv, "\u2019"sv};
constexpr std::array kMinusSigns{"-"sv, "\u2212"sv};
constexpr std::array kUnits{"$"sv, "\u20ac"sv, "\u00a3"sv, "\u00a5"sv, "%"sv};
constexpr std::array kMissingWords{"na"sv,   "n/a"sv,   "#n/a"sv, "nan"sv,      "null"sv, "none"sv,
                                   "<na>"sv, R"(\n)"sv, "inf"sv,  "infinity"sv, "?"sv,    ""sv};

bool is_digit(char c) { return c >= '0' && c <= '9'; }

std::size_t leading_digits(std::string_view text) {
  return std::ranges::find_if_not(text, is_digit) - text.begin();
}

bool strip_prefix(std::string_view& text, const auto& prefixes) {
  for (const std::string_view prefix : prefixes) {
    if (!text.starts_with(prefix)) continue;
    text.remove_prefix(prefix.size());
    return true;
  }
  return false;
}

bool strip_suffix(std::string_view& text, const auto& suffixes) {
  for (const std::string_view suffix : suffixes) {
    if (!text.ends_with(suffix)) continue;
    text.remove_suffix(suffix.size());
    return true;
  }
  return false;
}

bool is_missing_word(std::string_view text) {
  const auto same = [](char c, char lower) { return (c >= 'A' && c <= 'Z' ? c + 32 : c) == lower; };
  return std::ranges::any_of(
      kMissingWords, [&](std::string_view word) { return std::ranges::equal(text, word, same); });
}

std::optional<double> parse_decimal(std::string_view text) {
  if (text.empty() || (!is_digit(text[0]) && text[0] != '.')) return std::nullopt;
#ifdef __APPLE__  // Its `from_chars` reads no floats.
  if (text.find_first_of("xX") != std::string_view::npos) return std::nullopt;
  const std::string ended(text);
  char* end = nullptr;
  errno = 0;
  const double value = strtod_l(ended.c_str(), &end, LC_C_LOCALE);
  const bool out_of_range = errno == ERANGE && (value == 0 || std::isinf(value));
  if (out_of_range || end != ended.c_str() + ended.size()) return std::nullopt;
#else
  double value = 0;
  const char* end = std::to_address(text.end());
  const auto result = std::from_chars(std::to_address(text.begin()), end, value);
  if (result.ec != std::errc() || result.ptr != end) return std::nullopt;
#endif
  return value;
}

// Reads digits that may be grouped in threes, and a fraction after `point`.
std::optional<double> parse_with_point(std::string_view text, char point) {
  std::string plain(text.substr(0, leading_digits(text)));
  text.remove_prefix(plain.size());
  const bool may_group = !plain.empty() && plain.size() <= 3 && plain[0] != '0';
  while (may_group && !text.starts_with(point) && strip_prefix(text, kGroupMarks)) {
    if (leading_digits(text) != 3) return std::nullopt;
    plain.append(text.substr(0, 3));
    text.remove_prefix(3);
  }
  if (text.starts_with(point)) {
    plain.append(".").append(text.substr(1));
  } else if (!text.empty()) {
    return std::nullopt;
  }
  return parse_decimal(plain);
}

// The commonest forms, in one pass: digits, few enough to be exact, perhaps with one `point`.
std::optional<Number> parse_short(std::string_view text, char point) {
  static constexpr std::array<double, kExactDigits> kTens{
      1e0, 1e1, 1e2, 1e3, 1e4, 1e5, 1e6, 1e7, 1e8, 1e9, 1e10, 1e11, 1e12, 1e13, 1e14};
  if (text.size() > kExactDigits) return std::nullopt;
  std::int64_t digits = 0;
  std::size_t at = 0;
  const auto read_digits = [&] {
    for (; at < text.size() && is_digit(text[at]); ++at) digits = (digits * 10) + (text[at] - '0');
  };
  read_digits();
  if (at == 0) return std::nullopt;
  if (at == text.size()) {
    const bool padded = text[0] == '0' && text.size() > 1;
    return Number{padded ? Form::kCode : Form::kPlain, static_cast<double>(digits)};
  }
  if (text[at++] != point) return std::nullopt;
  const std::size_t places = text.size() - at;
  read_digits();
  if (at < text.size()) return std::nullopt;
  // Both numbers are exact, so the quotient is the nearest double.
  return Number{Form::kPlain, static_cast<double>(digits) / kTens[places]};
}

char point_of(bool decimal_comma) { return decimal_comma ? ',' : '.'; }

Number parse_unsigned(std::string_view text, bool decimal_comma) {
  if (const auto number = parse_short(text, point_of(decimal_comma))) return *number;
  const std::size_t digits = leading_digits(text);
  const bool whole = digits > 0 && digits == text.size();
  const bool has_point = text.find('.') != std::string_view::npos;
  std::optional<double> value;
  if (!decimal_comma || !has_point) value = parse_decimal(text);
  if (!value) value = parse_with_point(text, point_of(decimal_comma));
  if (!value) value = parse_with_point(text, point_of(!decimal_comma));
  if (!value) return {};
  const bool like_hex = digits > 1 && digits + 1 < text.size() &&
                        (text[digits] == 'e' || text[digits] == 'E') && is_digit(text[digits + 1]);
  return {whole || like_hex ? Form::kCode : Form::kPlain, *value};
}

// Kept out of line, so that the usual cells do not pay for its registers.
[[gnu::noinline]] Number parse_adorned(std::string_view cell, bool decimal_comma) {
  if (is_digit(cell.front()) && is_digit(cell.back())) return parse_unsigned(cell, decimal_comma);

  bool negative = cell.size() > 2 && cell.starts_with('(') && cell.ends_with(')');
  if (negative) cell = cell.substr(1, cell.size() - 2);
  negative = strip_prefix(cell, kMinusSigns) || negative;
  if (cell.starts_with('+')) cell.remove_prefix(1);
  if (is_missing_word(cell)) return {.form = Form::kMissing};
  if (strip_prefix(cell, kUnits) || strip_suffix(cell, kUnits)) cell = trim(cell);
  negative = negative || strip_prefix(cell, kMinusSigns) ||
             (cell.size() > 1 && strip_suffix(cell, kMinusSigns));
  Number number = parse_unsigned(cell, decimal_comma);
  if (negative) number.value = -number.value;
  return number;
}

std::string_view strip_zero_fraction(std::string_view cell) {
  const std::size_t sign = cell.starts_with('-') ? 1 : 0;
  const std::size_t point = sign + leading_digits(cell.substr(sign));
  // Three zeros may be thousands.
  if (point > sign && point < cell.size() && (cell[point] == '.' || cell[point] == ',') &&
      cell.size() - point != 4 &&
      cell.find_first_not_of('0', point + 1) == std::string_view::npos) {
    cell = cell.substr(0, point);
  }
  return cell;
}

}  // namespace

std::string_view cell_detail::strip_spaces(std::string_view cell) {
  while (strip_prefix(cell, kSpaces) || strip_suffix(cell, kSpaces)) {
  }
  return cell;
}

Number parse_number(std::string_view cell, bool decimal_comma) {
  if (cell.empty()) return {.form = Form::kMissing};
  const bool negative = cell.front() == '-';
  const auto number = parse_short(cell.substr(negative ? 1 : 0), point_of(decimal_comma));
  if (!number) return parse_adorned(cell, decimal_comma);
  return {number->form, negative ? -number->value : number->value};
}

std::string_view cell_detail::respell(std::string_view cell) {
  constexpr std::size_t kDate = "2024-01-31"sv.size();
  if (cell == "true" || cell == "TRUE") return "True";
  if (cell == "false" || cell == "FALSE") return "False";
  if (cell.size() > kDate && cell.substr(kDate) == " 00:00:00") return cell.substr(0, kDate);
  return cell.ends_with('0') ? strip_zero_fraction(cell) : cell;
}

}  // namespace hotrow::trainer
