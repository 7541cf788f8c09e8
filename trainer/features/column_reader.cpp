#include "trainer/features/column_reader.h"

#include <algorithm>
#include <array>
#include <bit>
#include <limits>

#include "trainer/features/keys.h"
#include "trainer/text/cells.h"
#include "trainer/text/dates.h"
#include "trainer/text/vectors.h"

namespace hotrow::trainer {
namespace {

constexpr std::array<std::string_view, 12> kMonthValues{"Jan", "Feb", "Mar", "Apr", "May", "Jun",
                                                        "Jul", "Aug", "Sep", "Oct", "Nov", "Dec"};
constexpr std::array<std::string_view, 7> kWeekdayValues{"Sun", "Mon", "Tue", "Wed",
                                                         "Thu", "Fri", "Sat"};
constexpr std::string_view kHourValues = "000102030405060708091011121314151617181920212223";

Word to_word(const Number& number) {
  using Range = std::numeric_limits<float>;
  if (number.form == Number::Form::kMissing || number.form == Number::Form::kText) {
    return std::bit_cast<Word>(Range::quiet_NaN());
  }
  const auto value = std::clamp<double>(number.value, Range::lowest(), Range::max());
  return std::bit_cast<Word>(static_cast<float>(value));
}

// Calls `visit` with each item of a cell; with one blank if it has none.
void for_each_item(std::string_view cell, std::string_view separator, const auto& visit) {
  if (cell.find(kListSeparator) != std::string_view::npos) separator = kListSeparator;
  bool found = false;
  while (!cell.empty()) {
    const std::size_t end = std::min(cell.find(separator), cell.size());
    if (const std::string_view item = trim(cell.substr(0, end)); !item.empty()) {
      visit(category_name(item));
      found = true;
    }
    cell.remove_prefix(std::min(end + separator.size(), cell.size()));
  }
  if (!found) visit(std::string_view());
}

// For the parts of a date that are categorical. Blank if it lacks that part.
std::string_view date_value(const DateTime& when, Part part) {
  if (part == Part::kHour) return when.minutes ? kHourValues.substr(*when.minutes / 60 * 2, 2) : "";
  if (!when.date) return {};
  if (part == Part::kMonth) return kMonthValues[static_cast<unsigned>(when.date->month()) - 1];
  return kWeekdayValues[std::chrono::weekday(std::chrono::sys_days(*when.date)).c_encoding()];
}

// Such as 2024-01-31, or 2024-01-31 08:05. It is written to `text`.
std::string_view moment_value(const DateTime& when, std::array<char, 16>& text) {
  char* end = text.data();
  const auto put = [&](char before, unsigned number, int digits) {
    if (end != text.data()) *end++ = before;
    for (int at = digits - 1; at >= 0; --at, number /= 10) end[at] = "0123456789"[number % 10];
    end += digits;
  };
  if (when.date) {
    put(' ', static_cast<int>(when.date->year()), 4);
    put('-', static_cast<unsigned>(when.date->month()), 2);
    put('-', static_cast<unsigned>(when.date->day()), 2);
  }
  if (when.minutes && (*when.minutes != 0 || !when.date)) {
    put(' ', *when.minutes / 60, 2);
    put(':', *when.minutes % 60, 2);
  }
  return {text.data(), end};
}

// For the parts that are numeric.
Number date_number(const DateTime& when, Part part) {
  using std::chrono::sys_days;
  if (part == Part::kTime && when.minutes) return {Number::Form::kPlain, *when.minutes / 60.0};
  if (!when.date) return {};
  const auto date = *when.date;
  if (part == Part::kDay) return {Number::Form::kPlain, 1.0 * static_cast<unsigned>(date.day())};
  const auto days = static_cast<double>((sys_days(date) - sys_days(date.year() / 1 / 1)).count());
  return {Number::Form::kPlain, static_cast<int>(date.year()) + (days / 366)};
}

void report_text(std::int64_t first_row, std::int64_t rows, ColumnReport& report) {
  if (report.texts == 0) report.first_text_row = first_row;
  report.texts += rows;
}

// Fractions seldom repeat, so these cells are not grouped.
void read_numbers(const ColumnReader::Step& step, EncodedColumn& encoded, ColumnReport& report) {
  const TextColumn cells = *step.cells;  // A copy, which the compiler knows that no store changes.
  for (std::int64_t row = step.begin; row < step.end; ++row) {
    if (const auto whole = small_whole_number(cells[row])) {
      encoded.words[row] = std::bit_cast<Word>(static_cast<float>(*whole));
      continue;
    }
    const Number number = parse_number(trim(cells[row]), step.decimal_comma);
    if (number.form == Number::Form::kText) report_text(row, 1, report);
    encoded.words[row] = to_word(number);
  }
}

// Fills the encoded columns of all of a vector's parts, which follow that of the first.
void read_vectors(const Column& first, const ColumnReader::Step& step, Batch& rows,
                  ColumnReport& report) {
  std::vector<Number> elements;
  for (std::int64_t row = step.begin; first.elements > 0 && row < step.end; ++row) {
    const std::string_view cell = trim((*step.cells)[row]);
    parse_vector(cell, elements);
    if (std::ssize(elements) != first.elements) {
      if (!is_missing(cell) && cell != "[]") report_text(row, 1, report);
      elements.assign(first.elements, {});
    }
    for (std::int64_t i = 0; i < first.elements; ++i) {
      rows.columns[first.numbers_at + i].words[row] = to_word(elements[i]);
    }
  }
}

}  // namespace

void ColumnReader::update(Column& column, const Step& step, Batch& rows, ColumnReport& report) {
  const KeySpan keys = read(column, step, rows, report);
  if (!column.has_values()) return;
  for (const std::int64_t at : column.values.update(keys, words_)) {
    column.spellings.set(row_of(words_[at]), spelling(column, step, at), keys.keys[at]);
  }
  write_codes(column, step, rows);
}

void ColumnReader::lookup(const Column& column, const Step& step, Batch& rows,
                          ColumnReport& report) {
  const KeySpan keys = read(column, step, rows, report);
  if (!column.has_values()) return;
  column.values.lookup(keys, words_);
  write_codes(column, step, rows);
}

std::int64_t ColumnReader::count_keys(const Column& column, const Step& step) {
  if (column.kind != Kind::kMulti) return step.end - step.begin;
  std::int64_t items = 0;
  for (std::int64_t row = step.begin; row < step.end; ++row) {
    if (column.part == Part::kWhole) {
      for_each_item((*step.cells)[row], column.format, [&](std::string_view) { ++items; });
    } else {
      items += WordBags::most_items((*step.cells)[row]);
    }
  }
  return items;
}

// Of the key at `at`. A missing number has one name, however it was spelt.
std::string_view ColumnReader::spelling(const Column& column, const Step& step,
                                        std::int64_t at) const {
  if (column.kind == Kind::kMulti && column.part != Part::kWhole) return word_bags_.item(at);
  if (column.kind == Kind::kMulti || column.part != Part::kWhole) return items_[at];
  if (column.has_numbers() && keys_[at] == kMissingKey) return {};
  return category_name(trim((*step.cells)[groups_.first_row(at)]));
}

// Fills the column's numbers, and leaves room in `words_` for the codes of the keys.
KeySpan ColumnReader::read(const Column& column, const Step& step, Batch& rows,
                           ColumnReport& report) {
  if (column.part == Part::kElement) {
    read_vectors(column, step, rows, report);
    return {};
  }
  if (column.kind == Kind::kNumeric && column.part == Part::kWhole) {
    read_numbers(step, rows.columns[column.numbers_at], report);
    return {};
  }
  if (column.kind == Kind::kMulti) {
    if (column.part == Part::kWhole) {
      read_bags(step, column.format, rows.columns[column.codes_at]);
    } else {
      read_words(step, column.part, rows.columns[column.codes_at]);
    }
    return {std::ssize(keys_), keys_.data()};
  }
  const TextColumn cells = *step.cells;
  groups_.assign(cells, step.begin, step.end);
  keys_.resize(groups_.size());
  words_.resize(groups_.size());
  if (column.part != Part::kWhole) {
    read_dates(column, step, report);
  } else if (column.kind == Kind::kInteger) {
    read_integers(column, step, report);
  } else {
    std::int64_t group = 0;
    for (std::uint64_t& key : keys_) {
      key = name_key(category_name(trim(cells[groups_.first_row(group++)])));
    }
  }
  if (column.has_numbers()) {
    groups_.spread(words_.data(), &rows.columns[column.numbers_at].words[step.begin]);
  }
  return {.size = groups_.size(), .keys = keys_.data(), .times = groups_.times()};
}

void ColumnReader::read_integers(const Column& column, const Step& step, ColumnReport& report) {
  const TextColumn cells = *step.cells;
  for (std::int64_t group = 0; group < groups_.size(); ++group) {
    const std::int64_t row = groups_.first_row(group);
    if (const auto whole = small_whole_number(cells[row])) {
      words_[group] = std::bit_cast<Word>(static_cast<float>(*whole));
      keys_[group] = plain_number_key(static_cast<double>(*whole));
      continue;
    }
    const std::string_view cell = trim(cells[row]);
    const Number number = parse_number(cell, step.decimal_comma);
    words_[group] = to_word(number);
    keys_[group] = number_key(cell, number);
    if (number.form != Number::Form::kText) continue;
    if (column.format == kAnyCells) {
      keys_[group] = number_key(cell, {.form = Number::Form::kCode});
    } else {
      report_text(row, groups_.times()[group], report);
    }
  }
}

void ColumnReader::read_dates(const Column& column, const Step& step, ColumnReport& report) {
  const DateOrder order = date_order_named(column.format);
  moments_.resize(groups_.size());
  items_.resize(groups_.size());
  for (std::int64_t group = 0; group < groups_.size(); ++group) {
    const std::int64_t row = groups_.first_row(group);
    const std::string_view cell = trim((*step.cells)[row]);
    const auto when = parse_date(cell, order);
    if (!when && !is_missing(cell)) report_text(row, groups_.times()[group], report);
    if (column.has_numbers()) {
      words_[group] = to_word(date_number(when.value_or(DateTime{}), column.part));
    } else {
      items_[group] = column.part == Part::kMoment
                          ? moment_value(when.value_or(DateTime{}), moments_[group])
                          : date_value(when.value_or(DateTime{}), column.part);
      keys_[group] = name_key(items_[group]);
    }
  }
}

void ColumnReader::read_words(const Step& step, Part part, EncodedColumn& encoded) {
  word_bags_.clear();
  keys_.clear();
  for (std::int64_t row = step.begin; row < step.end; ++row) {
    word_bags_.add((*step.cells)[row], part, keys_);
    encoded.starts.push_back(std::ssize(encoded.words) + std::ssize(keys_));
  }
  words_.resize(keys_.size());
}

void ColumnReader::read_bags(const Step& step, std::string_view separator, EncodedColumn& encoded) {
  items_.clear();
  for (std::int64_t row = step.begin; row < step.end; ++row) {
    for_each_item((*step.cells)[row], separator,
                  [&](std::string_view item) { items_.push_back(item); });
    encoded.starts.push_back(std::ssize(encoded.words) + std::ssize(items_));
  }
  keys_.resize(items_.size());
  words_.resize(items_.size());
  std::ranges::transform(items_, keys_.begin(), name_key);
}

void ColumnReader::write_codes(const Column& column, const Step& step, Batch& rows) const {
  std::vector<Word>& codes = rows.columns[column.codes_at].words;
  if (column.kind == Kind::kMulti) {
    codes.insert(codes.end(), words_.begin(), words_.end());
  } else {
    groups_.spread(words_.data(), &codes[step.begin]);
  }
}

}  // namespace hotrow::trainer
