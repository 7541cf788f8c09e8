#include "trainer/encoder.h"

#include <algorithm>
#include <limits>

#include "hotrow/error.h"
#include "runtime/parallel.h"
#include "trainer/cells.h"

namespace hotrow::trainer {
namespace {

constexpr std::int64_t kCellsPerThread = 16384;
constexpr std::int64_t kTransposedRows = 64;

// One thread's memory for a column.
struct Scratch {
  std::vector<std::string_view> names;
  std::vector<std::uint64_t> keys;
  std::vector<std::int64_t> found;
};

Word to_word(const Number& number) {
  using Limits = std::numeric_limits<float>;
  if (number.form == Number::Form::kMissing || number.form == Number::Form::kText) {
    return std::bit_cast<Word>(Limits::quiet_NaN());
  }
  const auto value = std::clamp<double>(number.value, Limits::lowest(), Limits::max());
  return std::bit_cast<Word>(static_cast<float>(value));
}

void read_names(const TextColumn& cells, std::span<std::string_view> names) {
  for (std::int64_t row = 0; row < std::ssize(names); ++row) {
    names[row] = category_name(trim(cells[row]));
  }
}

// `keys` may be empty.
ColumnReport read_numbers(const TextColumn& cells, bool decimal_comma, std::span<Word> numbers,
                          std::span<std::uint64_t> keys) {
  ColumnReport report;
  for (std::int64_t row = 0; row < std::ssize(numbers); ++row) {
    const std::string_view cell = trim(cells[row]);
    const Number number = parse_number(cell, decimal_comma);
    if (number.form == Number::Form::kText && report.texts++ == 0) report.first_text_row = row;
    numbers[row] = to_word(number);
    if (!keys.empty()) keys[row] = number_key(cell, number);
  }
  return report;
}

Rows transpose(std::span<const Word> by_slot, std::int64_t width) {
  Rows rows{width, std::vector<Word>(by_slot.size())};
  const std::int64_t count = rows.size();
  for (std::int64_t begin = 0; begin < count; begin += kTransposedRows) {
    const std::int64_t end = std::min(count, begin + kTransposedRows);
    for (std::int64_t slot = 0; slot < width; ++slot) {
      for (std::int64_t row = begin; row < end; ++row) {
        rows.words[(row * width) + slot] = by_slot[(slot * count) + row];
      }
    }
  }
  return rows;
}

}  // namespace

Encoder::Encoder(const ColumnSpecs& specs, const VocabularyOptions& limits) {
  for (const auto& [name, kind] : specs) {
    Column& column = columns_.emplace_back();
    column.name = name;
    column.kind = kind;
    column.values = Vocabulary(limits);
    if (column.has_values()) column.value_slot = width_++;
    if (column.has_numbers()) column.number_slot = width_++;
  }
}

Encoder::Encoder(const ColumnSpecs& specs, const Stored& stored)
    : Encoder(specs, VocabularyOptions{}) {
  for (Column& column : columns_) {
    if (column.has_values()) column.values = get_vocabulary(stored, "values/" + column.name);
  }
}

void Encoder::save(State& state) const {
  for (const Column& column : columns_) {
    if (column.has_values()) put_vocabulary(state, "values/" + column.name, column.values);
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
  std::ranges::fill(slot(kUpdateSlot), updates_);

  // A column has one owner, so its values are numbered alike at any thread count.
  const int workers = worker_count(count * std::ssize(columns_), kCellsPerThread);
  std::vector<Scratch> scratch(workers);
  parallel_tasks(std::ssize(columns_), workers, [&](std::int64_t index, int worker) {
    const Column& column = columns_[index];
    auto& [names, keys, found] = scratch[worker];
    found.resize(count);
    if (column.has_numbers()) {
      keys.resize(column.has_values() ? count : 0);
      reports[index] = read_numbers(batch.columns[index], batch.decimal_commas[index],
                                    slot(column.number_slot), keys);
      if (!column.has_values()) return;
      find_rows(index, ConstView(keys), View(found));
    } else {
      names.resize(count);
      read_names(batch.columns[index], names);
      find_rows(index, std::span<const std::string_view>(names), View(found));
    }
    if (column.values.rows() > std::numeric_limits<Word>::max()) {
      throw ValueError("the column '" + column.name + "' has more than 2^31 distinct values");
    }
    std::ranges::copy(found, slot(column.value_slot).begin());
    reports[index].unseen = std::ranges::count(slot(column.value_slot), 0);
  });
  return {transpose(by_slot, width_), std::move(reports)};
}

EncodedBatch Encoder::update(const TextBatch& batch) {
  ++updates_;
  return encode(batch, [&](std::int64_t index, const auto& keys, const View& rows) {
    Column& column = columns_[index];
    for (const std::int64_t row : column.values.update(keys, rows)) {
      column.taken_at.resize(column.values.rows());  // It is full, so will grow no more.
      column.taken_at[row] = updates_;
    }
  });
}

EncodedBatch Encoder::lookup(const TextBatch& batch) const {
  return encode(batch, [&](std::int64_t column, const auto& keys, const View& rows) {
    columns_[column].values.lookup(keys, rows);
  });
}

void Encoder::forget_evicted(Rows& rows) const {
  for (const Column& column : columns_) {
    if (column.taken_at.empty()) continue;
    for (std::int64_t start = 0; start < std::ssize(rows.words); start += rows.width) {
      Word& value = rows.words[start + column.value_slot];
      if (rows.words[start + kUpdateSlot] < column.taken_at[value]) value = 0;
    }
  }
}

void Encoder::leave_out(const std::string& name) {
  std::erase_if(columns_, [&](const Column& column) { return column.name == name; });
}

}  // namespace hotrow::trainer
