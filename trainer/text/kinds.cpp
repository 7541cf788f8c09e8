#include "trainer/text/kinds.h"

#include <algorithm>
#include <cmath>
#include <set>
#include <unordered_set>

#include "runtime/parallel.h"
#include "trainer/text/cells.h"
#include "trainer/text/column_scans.h"

namespace hotrow::trainer {
namespace {

// A few words among many numbers are placeholders, such as "unknown".
constexpr std::size_t kFewWords = 3;
constexpr std::size_t kManyNumbers = 20;

constexpr std::int64_t kTextsJudged = 2000;
constexpr std::int64_t kFewestTexts = 20;
constexpr std::int64_t kManyTexts = 200;

// Whether the cells are many phrases, and not the names of a few categories.
bool holds_text(const TextColumn& column, std::int64_t rows) {
  std::unordered_set<std::string_view> distinct;
  std::int64_t filled = 0;
  std::int64_t half_words = 0;
  const std::int64_t stride =
      std::max<std::int64_t>(count_filled(column, rows, rows) / kTextsJudged, 1);
  for (std::int64_t row = 0; row < rows; ++row) {
    const std::string_view cell = trim(column[row]);
    if (cell.empty() || row % stride != 0) continue;
    ++filled;
    if (!distinct.insert(cell).second) continue;
    half_words += 2;
    for (std::size_t i = 1; i < cell.size(); ++i) {
      const auto byte = static_cast<std::uint8_t>(cell[i]);
      const bool is_cjk = byte >= 0xE3 && byte <= 0xE9;  // Two such characters make a word.
      half_words += byte == ' ' && cell[i - 1] != ' ' ? 2 : static_cast<int>(is_cjk);
    }
  }
  const std::int64_t texts = std::ssize(distinct);
  const bool is_varied = texts >= kManyTexts || (texts >= kFewestTexts && 2 * texts > filled);
  return is_varied && half_words > 4 * texts;
}

// For a column whose cells are not numbers.
Kind kind_of_words(const TextColumn& column, std::int64_t rows) {
  if (vector_length(column, rows) > 0) return Kind::kVector;
  const DateCounts dates = count_dates(column, rows);
  if (dates.are_most() && 2 * dates.numbers < dates.filled) return Kind::kDate;
  const std::string_view all = column.joined(rows);
  const bool may_have_words =
      std::ranges::any_of(all, [](char c) { return c == ' ' || (c & 0x80) != 0; });
  return may_have_words && holds_text(column, rows) ? Kind::kText : Kind::kCategorical;
}

// Such as K1A 0B1 or 10115-A, but not a placeholder such as "unknown", ">99" or "5 or more".
bool looks_like_code(std::string_view cell) {
  constexpr std::string_view kCodeCharacters = "0123456789ABCDEFGHIJKLMNOPQRSTUVWXYZ- ";
  return cell.find_first_not_of(kCodeCharacters) == std::string_view::npos &&
         cell.find_first_of(kCodeCharacters.substr(0, 10)) != std::string_view::npos;
}

Kind infer_kind(const TextColumn& column, std::int64_t rows, bool decimal_comma) {
  std::int64_t numbers = 0;
  std::int64_t texts = 0;
  std::int64_t lettered_codes = 0;
  std::size_t width = 0;  // Of the first number
  bool one_width = true;
  bool codes = false;
  bool fractions = false;
  std::set<double> some_numbers;
  std::set<std::string_view> some_words;
  for (std::int64_t row = 0; row < rows; ++row) {
    const std::string_view cell = trim(column[row]);
    const Number number = parse_number(cell, decimal_comma);
    if (number.form == Number::Form::kText) {
      ++texts;
      lettered_codes += static_cast<int>(looks_like_code(cell));
      if (some_words.size() <= kFewWords) some_words.insert(cell);
      if (some_words.size() > kFewWords && texts * 100 > rows) return kind_of_words(column, rows);
    } else if (number.form != Number::Form::kMissing) {
      if (numbers++ == 0) width = cell.size();
      one_width = one_width && cell.size() == width;
      codes = codes || number.form == Number::Form::kCode;
      fractions = fractions || number.value != std::floor(number.value);
      if (some_numbers.size() < kManyNumbers) some_numbers.insert(number.value);
    }
  }
  const bool placeholders = some_words.size() <= kFewWords && some_numbers.size() == kManyNumbers;
  if (numbers == 0 || (texts * 100 > numbers && !placeholders)) return kind_of_words(column, rows);
  if (fractions) return Kind::kNumeric;
  // Postcodes have one width, so a few with letters are enough. Elsewhere those may be slips.
  codes = codes || lettered_codes * 100 > numbers || (one_width && width > 2 && lettered_codes > 1);
  return codes ? Kind::kCategorical : Kind::kInteger;
}

}  // namespace

std::vector<Kind> infer_kinds(const TextBatch& sample) {
  std::vector<Kind> kinds(sample.columns.size());
  parallel_for(std::ssize(kinds), 1, [&](std::int64_t begin, std::int64_t end) {
    for (std::int64_t i = begin; i < end; ++i) {
      kinds[i] = infer_kind(sample.columns[i], sample.rows, sample.decimal_commas[i]);
    }
  });
  return kinds;
}

}  // namespace hotrow::trainer
