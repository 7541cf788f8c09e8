// What a cell means: numbers against strtod, each short cut against the long way, and buckets
// against a binary search.
#include <algorithm>
#include <cerrno>
#include <cstdlib>
#include <cstring>

#include "arrow_text.h"
#include "learner.h"
#include "targets.h"
#include "trainer/features/buckets.h"
#include "trainer/features/keys.h"
#include "trainer/text/dates.h"
#include "trainer/text/words.h"

namespace hotrow::fuzz {
namespace {

using namespace trainer;
using Form = Number::Form;

bool is_number(const Number& number) {
  return number.form == Form::kPlain || number.form == Form::kCode;
}

/// From a heap block of exactly its size.
Number parse(std::string_view text, bool decimal_comma) {
  const std::vector<char> exact(text.begin(), text.end());
  return parse_number(trim({exact.data(), exact.size()}), decimal_comma);
}

void require_strtod(const std::string& plain, std::string_view cell, bool decimal_comma) {
  char* end = nullptr;
  errno = 0;
  const double expected = std::strtod(plain.c_str(), &end);
  if (plain.empty() || *end != '\0' || errno != 0) return;
  const Number number = parse(cell, decimal_comma);
  require(is_number(number) && number.value == expected, "a number is what strtod reads");
}

bool fuzz_any_cell(Input& input) {
  const std::string text = any_cell(input) + any_cell(input);
  const std::vector<char> exact(text.begin(), text.end());
  const std::string_view cell = trim({exact.data(), exact.size()});
  require(cell == cell_detail::strip_spaces(text), "trim's short cut is right");
  require(category_name(cell) == cell_detail::respell(cell), "category_name's short cut is right");

  const auto when = parse_date(cell, static_cast<DateOrder>(input.below(3)));
  require(!when || ((!when->date || when->date->ok()) && when->minutes < 24 * 60),
          "a date is in the calendar");
  std::string words;
  append_words(cell, words);
  require(words.empty() || words.back() == ' ', "a space follows each word");

  const Number number = parse(cell, input.flag());
  require(!is_number(number) || std::isfinite(number.value), "a number is finite");
  if (const auto whole = small_whole_number(cell)) {
    require(number.form == Form::kPlain && number.value == static_cast<double>(*whole),
            "the short cut for whole numbers is right");
  }
  if (cell.size() <= 8) {
    std::uint64_t bytes = 0;
    std::ranges::copy(cell, reinterpret_cast<char*>(&bytes));
    require(name_key(cell) == bytes, "a short name is its own key");
  }
  if (cell.find_first_not_of("0123456789.eE+-") == std::string_view::npos) {
    std::string plain(cell);
    require_strtod(plain, cell, false);
    std::ranges::replace(plain, '.', ',');
    require_strtod(std::string(cell), plain, true);
  }
  return is_number(number);
}

bool fuzz_written_number(Input& input) {
  const bool decimal_comma = input.flag();
  const std::string mark =
      input.pick<const char*>({decimal_comma ? "." : ",", " ", "'", "\u202f", ""});
  const auto digits = [&](int64_t count) {
    std::string text;
    while (std::ssize(text) < count) text += static_cast<char>('0' + input.below(10));
    return text;
  };
  std::string plain = std::to_string(1 + input.below(250));
  std::string cell = plain;
  for (int64_t left = input.below(8); left > 0; --left) {
    const std::string group = digits(3);
    plain += group;
    cell += mark + group;
  }
  if (const std::string fraction = digits(input.below(20)); !fraction.empty()) {
    plain += '.' + fraction;
    cell += (decimal_comma ? ',' : '.') + fraction;
  }
  cell = input.pick({cell, '$' + cell, cell + " \u20ac", cell + '%'});
  if (input.flag()) {
    plain = '-' + plain;
    cell = input.pick({'-' + cell, '(' + cell + ')', "\u2212" + cell});
  }
  require_strtod(plain, cell, decimal_comma);
  return true;
}

bool fuzz_buckets(Input& input) {
  const auto any_float = [&] {
    const auto number = input.flag() ? std::bit_cast<float>(static_cast<Word>(input.noise()))
                                     : static_cast<float>(input.any_real());
    return std::clamp(number, std::numeric_limits<float>::lowest(),
                      std::numeric_limits<float>::max());
  };
  std::vector<float> sample;
  for (int64_t left = input.below(40); left > 0; --left) {
    const float start = any_float();
    const float step = input.flag() ? 0 : -start / 1024;
    for (int64_t i = input.below(64); i >= 0; --i) {
      sample.push_back(start + (step * static_cast<float>(i)));
    }
  }
  State state;
  Buckets(sample).save(state, "cuts");
  const Stored stored = borrow(state);
  const Buckets buckets(stored, "cuts");

  std::array<Word, Buckets::kTileRows> numbers{};
  std::array<Word, Buckets::kTileRows> packed{};
  std::array<Word, Buckets::kTileRows> found{};
  for (Word& number : numbers) {
    const bool is_new = sample.empty() || input.noise() % 4 == 0;
    number = std::bit_cast<Word>(is_new ? any_float() : sample[input.noise() % sample.size()]);
  }
  buckets.find(numbers, packed.data());
  for (int level = 0; level < std::ssize(Buckets::kResolutions); ++level) {
    const auto cuts = get<float>(stored, "cuts/" + std::to_string(Buckets::kResolutions[level]));
    Buckets::unpack(packed, level, found.data());
    for (std::size_t i = 0; i < numbers.size(); ++i) {
      const auto number = std::bit_cast<float>(numbers[i]);
      const int64_t below = std::ranges::upper_bound(cuts, number) - cuts.begin();
      require(found[i] == (std::isnan(number) ? 0 : below + 1), "a bucket follows from the cuts");
    }
  }
  return true;
}

}  // namespace

bool cells(Input& input) {
  if (input.one_in(16)) return fuzz_buckets(input);
  return input.one_in(4) ? fuzz_written_number(input) : fuzz_any_cell(input);
}

}  // namespace hotrow::fuzz
