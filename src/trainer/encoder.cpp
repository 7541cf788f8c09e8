#include "trainer/encoder.h"

#include <algorithm>
#include <bit>
#include <limits>
#include <utility>

#include "hotrow/error.h"
#include "runtime/parallel.h"
#include "trainer/cells.h"
#include "trainer/keys.h"

namespace hotrow::trainer {
namespace {

constexpr std::int64_t kCellsPerThread = 2048;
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

// Reads some rows of one column at a time. Each thread has its own.
class ColumnReader {
 public:
  /// Fills the column's numbers, and returns the place for the codes of `keys()`. `cells` is a
  /// copy, which the compiler knows that no store changes.
  std::span<Word> read(const Column& column, const TextColumn cells, bool decimal_comma,
                       std::int64_t begin, std::int64_t end, Batch& rows, ColumnReport& report) {
    keys_.clear();
    if (column.kind == Kind::kMulti) {
      return read_bags(cells, column.separator, begin, end, rows.lanes[column.value_lane]);
    }
    keys_.resize(column.has_values() ? end - begin : 0);
    if (column.has_numbers()) {
      read_numbers(cells, decimal_comma, begin, end, rows.lanes[column.number_lane], report);
    } else {
      std::int64_t row = begin;
      for (std::uint64_t& key : keys_) key = name_key(category_name(trim(cells[row++])));
    }
    if (keys_.empty()) return {};
    return std::span(rows.lanes[column.value_lane].words).subspan(begin, end - begin);
  }

  [[nodiscard]] std::span<const std::uint64_t> keys() const { return keys_; }
  [[nodiscard]] std::string_view item(std::int64_t position) const { return items_[position]; }

 private:
  void read_numbers(const TextColumn cells, bool decimal_comma, std::int64_t begin,
                    std::int64_t end, Lane& lane, ColumnReport& report) {
    for (std::int64_t row = begin; row < end; ++row) {
      if (const auto whole = small_whole_number(cells[row])) {
        lane.words[row] = std::bit_cast<Word>(static_cast<float>(*whole));
        if (!keys_.empty()) keys_[row - begin] = plain_number_key(static_cast<double>(*whole));
        continue;
      }
      const std::string_view cell = trim(cells[row]);
      const Number number = parse_number(cell, decimal_comma);
      if (number.form == Number::Form::kText && report.texts++ == 0) report.first_text_row = row;
      lane.words[row] = to_word(number);
      if (!keys_.empty()) keys_[row - begin] = number_key(cell, number);
    }
  }

  std::span<Word> read_bags(const TextColumn& cells, std::string_view separator, std::int64_t begin,
                            std::int64_t end, Lane& lane) {
    items_.clear();
    for (std::int64_t row = begin; row < end; ++row) {
      for_each_item(cells[row], separator, [&](std::string_view item) { items_.push_back(item); });
      lane.starts.push_back(std::ssize(lane.words) + std::ssize(items_));
    }
    for (const std::string_view item : items_) keys_.push_back(name_key(item));
    lane.words.resize(lane.starts.back());
    return std::span(lane.words).last(items_.size());
  }

  std::vector<std::uint64_t> keys_;
  std::vector<std::string_view> items_;
};

std::int64_t count_keys(const Column& column, const TextColumn& cells, std::int64_t begin,
                        std::int64_t end) {
  if (column.kind != Kind::kMulti) return end - begin;
  std::int64_t items = 0;
  for (std::int64_t row = begin; row < end; ++row) {
    for_each_item(cells[row], column.separator, [&](std::string_view) { ++items; });
  }
  return items;
}

std::int64_t count_unseen(const Lane& lane, std::int64_t rows) {
  if (!lane.is_bag()) return std::ranges::count(lane.words, 0);
  std::int64_t unseen = 0;
  for (std::int64_t row = 0; row < rows; ++row) {
    if (std::ranges::max(lane.of_rows(row, row + 1)) == 0) ++unseen;
  }
  return unseen;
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

}  // namespace

Encoder::Encoder(const ColumnSpecs& specs, const Limits& limits, const Stored* stored, Team team)
    : limits_(limits), team_(std::move(team)), budget_(limits, std::ssize(specs)) {
  for (const auto& [name, kind, separator] : specs) {
    if (kind == Kind::kMulti && separator.empty()) {
      throw ValueError("the column '" + name + "' holds lists, but has no separator");
    }
    columns_.push_back({name, kind, separator, Values(budget_.options())});
    Column& column = columns_.back();
    column.is_local = team_.owns_column(columns_.size() - 1);
    if (column.has_values()) column.value_lane = lanes_++;
    if (column.has_numbers()) column.number_lane = lanes_++;
    if (stored == nullptr || !column.has_values() || !column.is_local) continue;
    column.values = Values(budget_.options(), *stored, column.values_name());
    column.spellings = Spellings(*stored, column.values_name(), column.values.rows() - 1);
  }
}

void Encoder::save(State& state, Use use) const {
  for (const Column& column : columns_) {
    if (!column.has_values() || !column.is_read()) continue;
    column.values.save(state, column.values_name(), use != Use::kServing);
    if (use != Use::kServing) column.spellings.save(state, column.values_name());
  }
}

void Encoder::shape(const TextBatch& text, std::size_t columns, Batch& rows) const {
  if (text.columns.size() != columns) {
    throw ValueError("the batch has " + std::to_string(text.columns.size()) +
                     " columns, but the model has " + std::to_string(columns));
  }
  rows.labels.assign(text.rows, 0);
  rows.lanes.resize(lanes_);
  for (Lane& lane : rows.lanes) {
    lane.words.resize(text.rows);
    lane.starts.clear();
  }
  for (const Column& column : columns_) {
    if (column.kind == Kind::kMulti) {
      rows.lanes[column.value_lane] = {
          {}, std::vector<std::int64_t>(column.is_local ? 1 : text.rows + 1)};
    }
    if (column.is_read()) continue;
    if (column.has_values()) std::ranges::fill(rows.lanes[column.value_lane].words, 0);
    if (column.has_numbers()) std::ranges::fill(rows.lanes[column.number_lane].words, 0);
  }
}

// Every rank but a lane's owner has zeros there, so a sum gives it to all.
void Encoder::share(Batch& rows, std::vector<ColumnReport>& reports) const {
  if (team_.size == 1) return;
  std::vector<Word> words;
  for (Lane& lane : rows.lanes) {
    team_.sum(lane.starts);
    if (lane.is_bag()) lane.words.resize(lane.starts.back());
    words.insert(words.end(), lane.words.begin(), lane.words.end());
  }
  team_.sum(words);
  auto next = words.begin();
  for (Lane& lane : rows.lanes) {
    next = std::ranges::copy_n(next, std::ssize(lane.words), lane.words.begin()).in;
  }

  std::vector<std::int64_t> counts;
  for (const auto& [unseen, texts, first] : reports)
    counts.insert(counts.end(), {unseen, texts, first});
  team_.sum(counts);
  for (std::size_t i = 0; i < reports.size(); ++i) {
    reports[i] = {counts[3 * i], counts[(3 * i) + 1], counts[(3 * i) + 2]};
  }
}

void Encoder::mirror() {
  for (Column& column : columns_) {
    if (team_.size > 1 && column.has_values()) column.values.mirror(team_, column.is_local);
  }
}

// A column has one owner, so its values are numbered alike at any thread count.
std::vector<ColumnReport> Encoder::update(const TextBatch& text, Batch& rows,
                                          const std::function<void()>& meanwhile) {
  shape(text, columns_.size(), rows);
  std::vector<ColumnReport> reports(columns_.size());
  const std::int64_t step = std::min(text.rows, budget_.step_rows());
  const int workers = worker_count(step * std::ssize(columns_), kCellsPerThread);
  std::vector<ColumnReader> readers(workers);
  for (std::int64_t begin = 0; begin < text.rows; begin += step) {
    const std::int64_t end = std::min(text.rows, begin + step);
    std::vector<Values*> growing;
    std::int64_t keys = 0;
    for (std::size_t i = 0; i < columns_.size(); ++i) {
      if (!columns_[i].has_values() || !columns_[i].is_read()) continue;
      growing.push_back(&columns_[i].values);
      keys += count_keys(columns_[i], text.columns[i], begin, end);
    }
    budget_.enforce(growing, keys, team_);

    parallel_tasks(std::ssize(columns_) + 1, workers, [&](std::int64_t task, int worker) {
      if (task == 0) {
        if (begin == 0) meanwhile();
        return;
      }
      const std::int64_t i = task - 1;
      Column& column = columns_[i];
      if (!column.is_read()) return;
      ColumnReader& reader = readers[worker];
      const TextColumn& cells = text.columns[i];
      const bool comma = text.decimal_commas[i];
      const auto codes = reader.read(column, cells, comma, begin, end, rows, reports[i]);
      if (!column.has_values()) return;
      for (const std::int64_t at : column.values.update(reader.keys(), codes)) {
        column.spellings.set(row_of(codes[at]), column.kind == Kind::kMulti
                                                    ? reader.item(at)
                                                    : spelling(column, cells[begin + at], comma));
      }
    });
  }
  share(rows, reports);
  return reports;
}

std::vector<ColumnReport> Encoder::lookup(const TextBatch& text, Batch& rows) const {
  std::vector<const Column*> used;
  for (const Column& column : columns_) {
    if (!column.left_out) used.push_back(&column);
  }
  shape(text, used.size(), rows);
  std::vector<ColumnReport> reports(used.size());
  const int workers = worker_count(text.rows * std::ssize(used), kCellsPerThread);
  std::vector<ColumnReader> readers(workers);
  parallel_tasks(std::ssize(used), workers, [&](std::int64_t i, int worker) {
    const Column& column = *used[i];
    if (!column.is_local) return;
    const auto codes = readers[worker].read(column, text.columns[i], text.decimal_commas[i], 0,
                                            text.rows, rows, reports[i]);
    if (!column.has_values()) return;
    column.values.lookup(readers[worker].keys(), codes);
    reports[i].unseen = count_unseen(rows.lanes[column.value_lane], text.rows);
  });
  share(rows, reports);
  return reports;
}

void Encoder::leave_out(const std::string& name) {
  for (Column& column : columns_) {
    if (column.name != name) continue;
    column.left_out = true;
    column.values = Values(budget_.options());
    column.spellings = {};
  }
}

}  // namespace hotrow::trainer
