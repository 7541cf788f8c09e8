#include "trainer/features/column_reader.h"

#include <algorithm>
#include <bit>
#include <limits>

#include "trainer/features/keys.h"
#include "trainer/text/cells.h"

namespace hotrow::trainer {
namespace {

// What the readers put between the items of a list that was stored as one.
constexpr std::string_view kListSeparator = "\x1f";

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

// A missing number has one name, however it was spelt.
std::string_view spelling(const Column& column, std::string_view cell, bool decimal_comma) {
  cell = trim(cell);
  if (column.has_numbers()) {
    const Number::Form form = parse_number(cell, decimal_comma).form;
    if (form == Number::Form::kMissing || form == Number::Form::kText) return {};
  }
  return category_name(cell);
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

}  // namespace

void ColumnReader::update(Column& column, const Step& step, Batch& rows, ColumnReport& report) {
  const KeySpan keys = read(column, step, rows, report);
  if (!column.has_values()) return;
  for (const std::int64_t at : column.values.update(keys, words_)) {
    column.spellings.set(
        row_of(words_[at]),
        column.kind == Kind::kMulti
            ? items_[at]
            : spelling(column, (*step.cells)[groups_.first_row(at)], step.decimal_comma));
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
    for_each_item((*step.cells)[row], column.separator, [&](std::string_view) { ++items; });
  }
  return items;
}

// Fills the column's numbers, and leaves room in `words_` for the codes of the keys.
KeySpan ColumnReader::read(const Column& column, const Step& step, Batch& rows,
                           ColumnReport& report) {
  if (column.kind == Kind::kNumeric) {
    read_numbers(step, rows.columns[column.numbers_at], report);
    return {};
  }
  if (column.kind == Kind::kMulti) {
    read_bags(step, column.separator, rows.columns[column.codes_at]);
    return {std::ssize(keys_), keys_.data()};
  }
  const TextColumn cells = *step.cells;
  groups_.assign(cells, step.begin, step.end);
  keys_.resize(groups_.size());
  words_.resize(groups_.size());
  if (column.kind == Kind::kInteger) {
    read_integers(step, report);
    groups_.spread(words_.data(), &rows.columns[column.numbers_at].words[step.begin]);
  } else {
    std::int64_t group = 0;
    for (std::uint64_t& key : keys_) {
      key = name_key(category_name(trim(cells[groups_.first_row(group++)])));
    }
  }
  return {.size = groups_.size(), .keys = keys_.data(), .times = groups_.times()};
}

void ColumnReader::read_integers(const Step& step, ColumnReport& report) {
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
    if (number.form == Number::Form::kText) report_text(row, groups_.times()[group], report);
    words_[group] = to_word(number);
    keys_[group] = number_key(cell, number);
  }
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
