#include "trainer/text/record_reader.h"

#include <algorithm>
#include <cstring>
#include <limits>
#include <utility>

#include "hotrow/error.h"

namespace hotrow::trainer {
namespace {

constexpr std::size_t kMaxRecordBytes = std::size_t{64} << 20;
constexpr std::size_t kFullBatchBytes = std::size_t{64} << 20;
static_assert(kMaxRecordBytes + kFullBatchBytes <= std::numeric_limits<std::int32_t>::max());
constexpr std::size_t kHeldRecords = 24;
constexpr std::size_t kShortCell = 16;
static_assert(kShortCell <= Record::kPadding);

std::vector<std::string> cut_header(const RecordRules& rules) {
  if (rules.header.empty()) return {};
  const std::string padded = rules.header + '\n' + std::string(Record::kPadding, '\0');
  Record record(rules.separator, rules.cells);
  record.cut({padded.data(), rules.header.size() + 1});
  std::vector<std::string> cells;
  for (const RawCell& cell : record.cells()) cells.emplace_back(cell.trimmed());
  return cells;
}

char to_lower(char c) { return c >= 'A' && c <= 'Z' ? static_cast<char>(c - 'A' + 'a') : c; }

}  // namespace

RecordReader::RecordReader(RecordRules rules, const std::vector<std::size_t>& wanted,
                           std::size_t batch_rows, std::int64_t first_line)
    : rules_(std::move(rules)),
      header_cells_(cut_header(rules_)),
      batch_rows_(batch_rows),
      text_(Record::kPadding, '\0'),
      line_(first_line),
      records_(kHeldRecords, Record(rules_.separator, rules_.cells)) {
  if (batch_rows == 0) throw ValueError("batch_rows must be at least 1");
  for (const std::size_t position : wanted) {
    if (position >= rules_.cells) throw ValueError("a wanted column is past the last one");
    columns_.push_back({position, 0, {}});
  }
}

void RecordReader::feed(std::string_view text) {
  text_.resize(text_.size() - Record::kPadding);
  text_.erase(0, std::exchange(consumed_, 0));
  text_.append(text).append(Record::kPadding, '\0');
  ended_ = text.empty();
}

std::string_view RecordReader::unread() const {
  return {text_.data() + consumed_, text_.size() - Record::kPadding - consumed_};
}

std::int64_t RecordReader::end_line() const { return line_ + std::ranges::count(unread(), '\n'); }

bool RecordReader::batch_is_full() const {
  return lines_.size() == batch_rows_ || batch_bytes_ >= kFullBatchBytes;
}

std::optional<CutBatch> RecordReader::next_batch() {
  while (!batch_is_full() && read_record()) {
    if (held_ == records_.size()) copy_held_records();
  }
  copy_held_records();
  if (batch_is_full() || (ended_ && unread().empty() && !lines_.empty())) return take_batch();
  return std::nullopt;
}

bool RecordReader::repeats_header(const Record& record) const {
  // With one column, a name in another case is more likely to be a value.
  if (header_cells_.size() == 1) {
    return record.count() == 1 && record.cells()[0].trimmed() == header_cells_[0];
  }
  const auto same = [](const RawCell& cell, std::string_view name) {
    return std::ranges::equal(cell.trimmed(), name, {}, to_lower, to_lower);
  };
  return std::ranges::equal(record.cells(), header_cells_, same) && record.extra_cells_are_blank();
}

// Many writers of TSV never quote, so a text may start with a quote that it does not close. Then
// its line is a whole row. If a later quote seems to close it, the next line must be a row too, and
// the writer must have shown that it does not quote.
bool RecordReader::has_stray_quote(Record& record, Record::State state,
                                   std::string_view text) const {
  const auto is_row = [&](std::string_view line) {
    return record.cut_line(line) == Record::State::kWhole && record.count() == rules_.cells;
  };
  if (rules_.cells == 1 || !is_row(text)) return false;
  return state != Record::State::kWhole ||
         (saw_bare_quote_ && is_row(text.substr(record.size() + 1)));
}

// Returns whether reading can go on.
bool RecordReader::read_record() {
  const std::string_view text = unread().substr(0, kMaxRecordBytes);
  const bool stopped = skipped_.first_bad_row && !rules_.skip_bad_rows;
  const bool may_grow = !ended_ && text.size() < kMaxRecordBytes;
  if (stopped || text.empty() || (may_grow && text.size() < retry_size_)) return false;

  Record& record = records_[held_];
  Record::State state = record.cut(text);
  if (state == Record::State::kUnfinished && may_grow) {
    retry_size_ = 2 * text.size();
    return false;
  }
  retry_size_ = 0;
  if (rules_.separator == '\t' && (state != Record::State::kWhole || record.lines() > 1)) {
    state = has_stray_quote(record, state, text) ? record.cut_line(text) : record.cut(text);
  }
  if (state == Record::State::kUnfinished && text.size() == kMaxRecordBytes) {
    return reject("the row is longer than 64 MiB, or a quote is not closed");
  }
  if (state != Record::State::kWhole) {
    if (text.substr(0, text.find('\n')).find(R"(\")") != std::string_view::npos) {
      return reject(
          R"(a quote is escaped with a backslash, which the file's first rows do not do)");
    }
    return reject(R"(a quoted cell is not closed properly (a quote inside one is written ""))");
  }

  saw_bare_quote_ = saw_bare_quote_ || record.has_bare_quote();
  const bool trailing =
      record.count() > rules_.cells && rules_.trailing_separators && record.extra_cells_are_blank();
  if (record.is_blank() && !(rules_.cells == 1 && record.is_lone_quoted_cell())) {
    ++skipped_.blank_rows;
  } else if (repeats_header(record)) {
    ++skipped_.repeated_headers;
  } else if (record.count() == rules_.cells || trailing) {
    skipped_.trailing_separators += static_cast<std::int64_t>(trailing);
    ++held_;
    lines_.push_back(line_);
    batch_bytes_ += record.size();
  } else {
    return reject("expected " + std::to_string(rules_.cells) + " cells, but found " +
                  std::to_string(record.count()));
  }
  consumed_ += record.size() + 1;
  line_ += record.lines();
  return true;
}

// Skips one line only: the others of a bad record may be good rows that a stray quote took in.
bool RecordReader::reject(std::string cause) {
  if (!skipped_.first_bad_row) skipped_.first_bad_row = BadRow{line_, std::move(cause)};
  if (!rules_.skip_bad_rows) return false;
  consumed_ += std::min(unread().find('\n'), unread().size() - 1) + 1;
  ++skipped_.bad_rows;
  ++line_;
  return true;
}

// A column is likely to need about as much room as it did in the last batch.
void RecordReader::start_batch() {
  for (Column& column : columns_) {
    const auto bytes = static_cast<std::int64_t>(std::exchange(column.size, 0));
    column.cut = {Scratch<std::int32_t>(static_cast<std::int64_t>(batch_rows_) + 1),
                  Buffer(bytes + (bytes / 8))};
    column.cut.offsets[0] = 0;
  }
}

void RecordReader::copy_held_records() {
  if (held_ == 0) return;
  if (held_ == lines_.size()) start_batch();
  for (Column& column : columns_) copy_held_cells(column);
  held_ = 0;
}

void RecordReader::copy_held_cells(Column& column) {
  const std::size_t position = column.position;
  std::size_t size = column.size;
  // For a long cell, if there is one, and for as many short ones as may follow.
  const auto make_room = [&](std::size_t cell) {
    const auto needed = static_cast<std::int64_t>(size + cell + (held_ * kShortCell));
    Buffer& room = column.cut.bytes;
    if (needed > room.capacity()) [[unlikely]] {
      Buffer larger(needed + (needed / 2));
      std::memcpy(larger.data(), room.data(), size);
      room = std::move(larger);
    }
    return reinterpret_cast<char*>(room.data());
  };
  char* bytes = make_room(0);
  std::int32_t* end = column.cut.offsets.data() + 1 + (lines_.size() - held_);
#pragma GCC unroll 4
  for (const Record& record : std::span(records_).first(held_)) {
    const RawCell& cell = record.cells()[position];
    if (const std::size_t length = cell.size; length <= kShortCell && !cell.has_doubled_quotes)
        [[likely]] {
      std::memcpy(bytes + size, cell.data, kShortCell);
      size += length;
    } else {
      bytes = make_room(length);
      size = cell.copy_to(bytes + size) - bytes;
    }
    *end++ = static_cast<std::int32_t>(size);
  }
  // The next turn's memory, since the processor cannot follow so many columns at once.
  for (std::size_t at = 0; at <= std::min(size - column.size, held_ * kShortCell);
       at += kCacheLine) {
    __builtin_prefetch(bytes + size + kCacheLine + at, 1);
  }
  __builtin_prefetch(end + (kHeldRecords / 2), 1);
  __builtin_prefetch(end + kHeldRecords, 1);
  column.size = size;
}

CutBatch RecordReader::take_batch() {
  CutBatch batch{{}, lines_};
  batch.columns.reserve(columns_.size());
  for (Column& column : columns_) batch.columns.push_back(std::move(column.cut));
  lines_.clear();
  batch_bytes_ = 0;
  return batch;
}

}  // namespace hotrow::trainer
