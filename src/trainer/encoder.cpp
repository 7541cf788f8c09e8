#include "trainer/encoder.h"

#include <algorithm>
#include <limits>

#include "hotrow/error.h"
#include "runtime/parallel.h"
#include "trainer/cells.h"

namespace hotrow::trainer {
namespace {

constexpr std::int64_t kCellsPerThread = 16384;

Word to_word(const Number& number) {
  using Limits = std::numeric_limits<float>;
  if (number.form == Number::Form::kMissing || number.form == Number::Form::kText) {
    return std::bit_cast<Word>(Limits::quiet_NaN());
  }
  const auto value = std::clamp<double>(number.value, Limits::lowest(), Limits::max());
  return std::bit_cast<Word>(static_cast<float>(value));
}

ColumnReport read_cells(const TextColumn& cells, Kind kind, bool decimal_comma,
                        std::span<std::uint64_t> keys, std::span<Word> numbers) {
  ColumnReport report;
  for (std::int64_t row = 0; row < std::ssize(keys); ++row) {
    const std::string_view cell = trim(cells[row]);
    if (kind == Kind::kCategorical) {
      keys[row] = category_key(cell);
      continue;
    }
    const Number number = parse_number(cell, decimal_comma);
    if (number.form == Number::Form::kText && report.texts++ == 0) report.first_text_row = row;
    numbers[row] = to_word(number);
    if (kind == Kind::kInteger) keys[row] = number_key(cell, number);
  }
  return report;
}

}  // namespace

Encoder::Encoder(const ColumnSpecs& specs) {
  for (const auto& [name, kind] : specs) {
    Column& column = columns_.emplace_back();
    column.name = name;
    column.kind = kind;
    if (column.has_values()) column.value_slot = width_++;
    if (column.has_numbers()) column.number_slot = width_++;
  }
}

Encoder::Encoder(const ColumnSpecs& specs, State& state) : Encoder(specs) {
  for (Column& column : columns_) {
    if (!column.has_values()) continue;
    column.values = Dictionary(take<std::uint64_t>(state, "values/" + column.name));
  }
}

void Encoder::save(State& state) const {
  for (const Column& column : columns_) {
    if (column.has_values()) state["values/" + column.name] = column.values.keys();
  }
}

template <class FindRows>
EncodedBatch Encoder::encode(const TextBatch& batch, const FindRows& find_rows) const {
  if (batch.columns.size() != columns_.size()) {
    throw ValueError("the batch has " + std::to_string(batch.columns.size()) +
                     " columns, but the model has " + std::to_string(columns_.size()));
  }
  const std::int64_t count = batch.rows;
  std::vector<ColumnReport> reports(columns_.size());
  std::vector<Word> by_slot(count * width_);
  const auto slot = [&](std::int64_t at) { return std::span(by_slot).subspan(at * count, count); };

  // A column has one owner, so its values are numbered alike at any thread count.
  const int workers = worker_count(count * std::ssize(columns_), kCellsPerThread);
  parallel_tasks(std::ssize(columns_), workers, [&](std::int64_t index, int) {
    const Column& column = columns_[index];
    std::vector<std::uint64_t> keys(count);
    reports[index] = read_cells(batch.columns[index], column.kind, batch.decimal_commas[index],
                                keys, slot(column.number_slot));
    if (!column.has_values()) return;
    find_rows(index, keys, slot(column.value_slot));
    reports[index].unseen = std::ranges::count(slot(column.value_slot), 0);
  });

  Rows rows{width_, std::vector<Word>(by_slot.size())};
  for (std::int64_t row = 0; row < count; ++row) {
    for (std::int64_t at = 1; at < width_; ++at) {
      rows.words[(row * width_) + at] = by_slot[(at * count) + row];
    }
  }
  return {std::move(rows), std::move(reports)};
}

EncodedBatch Encoder::update(const TextBatch& batch) {
  return encode(batch, [&](std::int64_t column, const auto& keys, std::span<Word> rows) {
    columns_[column].values.update(keys, rows);
  });
}

EncodedBatch Encoder::lookup(const TextBatch& batch) const {
  return encode(batch, [&](std::int64_t column, const auto& keys, std::span<Word> rows) {
    columns_[column].values.lookup(keys, rows);
  });
}

void Encoder::leave_out(const std::string& name) {
  std::erase_if(columns_, [&](const Column& column) { return column.name == name; });
}

}  // namespace hotrow::trainer
