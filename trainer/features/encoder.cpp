#include "trainer/features/encoder.h"

#include <algorithm>
#include <memory>
#include <numeric>
#include <set>
#include <string_view>
#include <utility>

#include "hotrow/error.h"
#include "runtime/parallel.h"
#include "trainer/features/column_reader.h"

namespace hotrow::trainer {
namespace {

constexpr std::int64_t kCellsPerThread = 2048;

static_assert(Budget::kMostStepRows <= CellGroups::kMostRows);

// Calls `visit` with each step of the rows from `begin` up to `end`.
void for_each_step(const TextBatch& text, std::size_t column, std::int64_t begin, std::int64_t end,
                   std::int64_t step_rows, const auto& visit) {
  for (; begin < end; begin += step_rows) {
    visit(ColumnReader::Step{&text.columns[column], text.decimal_commas[column], begin,
                             std::min(end, begin + step_rows)});
  }
}

// Kept from call to call, since fresh pages would have to be faulted in.
ColumnReader& own_reader() {
  thread_local const auto reader = std::make_unique<ColumnReader>();
  return *reader;
}

std::int64_t count_unseen(const EncodedColumn& encoded, std::int64_t rows) {
  if (!encoded.is_bag()) return std::ranges::count(encoded.words, 0);
  std::int64_t unseen = 0;
  for (std::int64_t row = 0; row < rows; ++row) {
    if (std::ranges::max(encoded.of_rows(row, row + 1)) == 0) ++unseen;
  }
  return unseen;
}

// A vector's parts have no vocabularies, so it counts as one column of numbers does.
std::int64_t count_budgeted(const ColumnSpecs& specs) {
  std::int64_t count = 0;
  for (const auto& [name, kind, format] : specs) {
    count += kind == Kind::kVector ? 1 : std::ssize(parts_of({name, kind, format}));
  }
  return count;
}

}  // namespace

Encoder::Encoder(const ColumnSpecs& specs, const Limits& limits, const Stored* stored,
                 ColumnShards shards)
    : limits_(limits), shards_(std::move(shards)), budget_(limits, count_budgeted(specs)) {
  for (const auto& [name, kind, format] : specs) {
    const std::vector<PartSpec> parts = parts_of({name, kind, format});
    for (const PartSpec& part : parts) {
      columns_.push_back({part.name, part.kind, part.part, format, input_kinds_.size(),
                          Values(budget_.options())});
    }
    if (kind == Kind::kVector)
      columns_[columns_.size() - parts.size()].elements = std::ssize(parts);
    input_kinds_.push_back(kind);
  }
  std::set<std::string_view> names;
  for (Column& column : columns_) {
    if (!names.insert(column.name).second) {
      throw ValueError("two columns are named '" + column.name + "'");
    }
    column.is_local = shards_.owns_column(column.input);
    if (column.has_values()) column.codes_at = encoded_count_++;
    if (column.has_numbers()) column.numbers_at = encoded_count_++;
    if (stored == nullptr || !column.has_values() || !column.is_local) continue;
    column.values = Values(budget_.options(), *stored, column.values_name());
    column.spellings = Spellings(*stored, column.values_name(), column.values.keys());
  }
}

void Encoder::save(State& state, Use use) const {
  save_each(state, std::ssize(columns_), [&](State& own, std::int64_t i) {
    const Column& column = columns_[i];
    if (!column.has_values() || !column.is_read()) return;
    column.values.save(own, column.values_name(), use != Use::kServing);
    if (use != Use::kServing)
      column.spellings.save(own, column.values_name(), column.values.rows() - 1);
  });
}

void Encoder::shape(const TextBatch& text, std::size_t columns, Batch& rows) const {
  if (text.columns.size() != columns) {
    throw ValueError("the batch has " + std::to_string(text.columns.size()) +
                     " columns, but the model has " + std::to_string(columns));
  }
  rows.labels.assign(text.rows, 0);
  rows.columns.resize(encoded_count_);
  for (EncodedColumn& encoded : rows.columns) {
    encoded.words.resize(text.rows);
    encoded.starts.clear();
  }
  for (const Column& column : columns_) {
    if (column.kind == Kind::kMulti) {
      rows.columns[column.codes_at] = {
          {}, std::vector<std::int64_t>(column.is_local ? 1 : text.rows + 1)};
    }
    if (column.is_read()) continue;
    if (column.has_values()) std::ranges::fill(rows.columns[column.codes_at].words, 0);
    if (column.has_numbers()) std::ranges::fill(rows.columns[column.numbers_at].words, 0);
  }
}

// Every rank but an encoded column's owner has zeros there, so a sum gives it to all.
void Encoder::share(Batch& rows, std::vector<ColumnReport>& reports) const {
  if (shards_.size == 1) return;
  std::vector<Word> words;
  for (EncodedColumn& encoded : rows.columns) {
    shards_.sum(encoded.starts);
    if (encoded.is_bag()) encoded.words.resize(encoded.starts.back());
    words.insert(words.end(), encoded.words.begin(), encoded.words.end());
  }
  shards_.sum(words);
  auto next = words.begin();
  for (EncodedColumn& encoded : rows.columns) {
    next = std::ranges::copy_n(next, std::ssize(encoded.words), encoded.words.begin()).in;
  }

  std::vector<std::int64_t> counts;
  for (const ColumnReport& report : reports)
    counts.insert(counts.end(), {report.unseen, report.texts, report.first_text_row});
  shards_.sum(counts);
  for (std::size_t i = 0; i < reports.size(); ++i) {
    reports[i] = {counts[3 * i], counts[(3 * i) + 1], counts[(3 * i) + 2]};
  }
}

// Each input column's report is that of its first part.
std::vector<ColumnReport> Encoder::by_input(const std::vector<ColumnReport>& reports,
                                            bool with_left_out) const {
  std::vector<ColumnReport> firsts;
  for (std::size_t i = 0; i < columns_.size(); ++i) {
    const Column& column = columns_[i];
    if ((i > 0 && columns_[i - 1].input == column.input) || (column.left_out && !with_left_out))
      continue;
    firsts.emplace_back(reports[i]).kind = input_kinds_[column.input];
  }
  return firsts;
}

void Encoder::mirror() {
  for (Column& column : columns_) {
    if (shards_.size > 1 && column.has_values()) column.values.mirror(shards_, column.is_local);
  }
}

// Returns how far the columns may go on their own: to the end, unless the budget may run out.
std::int64_t Encoder::consult_budget(const TextBatch& text, std::int64_t begin) {
  if (budget_.is_spent()) return text.rows;
  std::vector<Values*> growing;
  for (Column& column : columns_) {
    if (column.has_values() && column.is_read()) growing.push_back(&column.values);
  }
  const auto keys_up_to = [&](std::int64_t end) {
    std::int64_t keys = 0;
    for (const Column& column : columns_) {
      if (!column.has_values() || !column.is_read()) continue;
      keys += ColumnReader::count_keys(column, {&text.columns[column.input], false, begin, end});
    }
    return keys;
  };
  if (begin == 0 && budget_.has_room(growing, keys_up_to(text.rows), shards_)) return text.rows;
  const std::int64_t end = std::min(text.rows, begin + budget_.step_rows());
  budget_.enforce(growing, keys_up_to(end), shards_);
  return end;
}

// A column has one owner, so its values are numbered alike at any thread count.
std::vector<ColumnReport> Encoder::update(const TextBatch& text, Batch& rows, bool long_steps,
                                          const std::function<void()>& meanwhile) {
  shape(text, input_kinds_.size(), rows);
  std::vector<ColumnReport> reports(columns_.size());
  // The largest first, so that no thread is left with a long task at the end.
  std::vector<std::size_t> order(columns_.size());
  std::iota(order.begin(), order.end(), 0);
  std::ranges::sort(order, std::greater(),
                    [&](std::size_t i) { return columns_[i].values.rows(); });
  for (std::int64_t begin = 0, end = 0; begin < text.rows; begin = end) {
    end = consult_budget(text, begin);
    const bool is_long = long_steps && budget_.is_timeless() && !budget_.is_spent();
    const std::int64_t step_rows = is_long ? CellGroups::kMostRows : budget_.step_rows();
    const int workers = worker_count((end - begin) * std::ssize(columns_), kCellsPerThread);
    parallel_tasks(std::ssize(columns_) + 1, workers, [&](std::int64_t task, int) {
      if (task == 0) return meanwhile && begin == 0 ? meanwhile() : void();
      const std::size_t i = order[task - 1];
      if (!columns_[i].is_read()) return;
      for_each_step(text, columns_[i].input, begin, end, step_rows,
                    [&](const ColumnReader::Step& step) {
                      own_reader().update(columns_[i], step, rows, reports[i]);
                    });
    });
  }
  share(rows, reports);
  return by_input(reports, true);
}

std::vector<ColumnReport> Encoder::lookup(const TextBatch& text, Batch& rows) const {
  // Only a column that is its own one part can be left out.
  std::vector<std::size_t> places;
  std::size_t left_out = 0;
  for (const Column& column : columns_) {
    places.push_back(column.input - left_out);
    left_out += static_cast<std::size_t>(column.left_out);
  }
  shape(text, input_kinds_.size() - left_out, rows);
  std::vector<ColumnReport> reports(columns_.size());
  const int workers = worker_count(text.rows * std::ssize(columns_), kCellsPerThread);
  parallel_tasks(std::ssize(columns_), workers, [&](std::int64_t i, int) {
    const Column& column = columns_[i];
    if (!column.is_read()) return;
    for_each_step(text, places[i], 0, text.rows, CellGroups::kMostRows,
                  [&](const ColumnReader::Step& step) {
                    own_reader().lookup(column, step, rows, reports[i]);
                  });
    if (!column.has_values()) return;
    reports[i].unseen = count_unseen(rows.columns[column.codes_at], text.rows);
  });
  share(rows, reports);
  return by_input(reports, false);
}

void Encoder::leave_out(const std::string& name) {
  for (Column& column : columns_) {
    if (column.name != name || column.kind != input_kinds_[column.input]) continue;
    column.left_out = true;
    column.values = Values(budget_.options());
    column.spellings = {};
  }
}

}  // namespace hotrow::trainer
