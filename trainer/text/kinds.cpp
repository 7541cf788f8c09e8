#include "trainer/text/kinds.h"

#include <cmath>
#include <set>

#include "runtime/parallel.h"
#include "trainer/text/cells.h"

namespace hotrow::trainer {
namespace {

// A few words among many numbers are placeholders, such as "unknown".
constexpr std::size_t kFewWords = 3;
constexpr std::size_t kManyNumbers = 20;

Kind infer_kind(const TextColumn& column, std::int64_t rows, bool decimal_comma) {
  std::int64_t numbers = 0;
  std::int64_t texts = 0;
  bool codes = false;
  bool fractions = false;
  std::set<double> some_numbers;
  std::set<std::string_view> some_words;
  for (std::int64_t row = 0; row < rows; ++row) {
    const std::string_view cell = trim(column[row]);
    const Number number = parse_number(cell, decimal_comma);
    if (number.form == Number::Form::kText) {
      ++texts;
      if (some_words.size() <= kFewWords) some_words.insert(cell);
      if (some_words.size() > kFewWords && texts * 100 > rows) return Kind::kCategorical;
    } else if (number.form != Number::Form::kMissing) {
      ++numbers;
      codes = codes || number.form == Number::Form::kCode;
      fractions = fractions || number.value != std::floor(number.value);
      if (some_numbers.size() < kManyNumbers) some_numbers.insert(number.value);
    }
  }
  const bool placeholders = some_words.size() <= kFewWords && some_numbers.size() == kManyNumbers;
  if (numbers == 0 || (texts * 100 > numbers && !placeholders)) return Kind::kCategorical;
  if (fractions) return Kind::kNumeric;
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
