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
constexpr std::size_t kUsualBatchRows = 8192;
static_assert(kMaxRecordBytes + (2 * kFullBatchBytes) <= std::numeric_limits<std::int32_t>::max());
constexpr std::size_t kHeldRecords = 24;
constexpr std::size_t kShortCell = 16;
constexpr std::size_t kUnquotedBytes = 65536;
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

bool spells(const RawCell& cell, std::string_view name) {
  return std::ranges::equal(cell.trimmed(), name, {}, to_lower, to_lower);
}

}  // namespace

std::size_t full_batch_bytes(std::size_t batch_rows) {
  return (batch_rows > kUsualBatchRows ? 2 : 1) * kFullBatchBytes;
}

RecordReader::RecordReader(RecordRules rules, const std::vector<std::size_t>& wanted,
                           std::size_t batch_rows, std::int64_t first_line)
    : rules_(std::move(rules)),
      header_cells_(cut_header(rules_)),
      batch_rows_(batch_rows),
      text_(Record::kPadding, '\0'),
      line_(first_line),
      record_(rules_.separator, rules_.cells),
      starts_((kHeldRecords * (rules_.cells + 1)) + Record::kPadding) {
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
  return lines_.size() == batch_rows_ || batch_bytes_ >= full_batch_bytes(batch_rows_);
}

std::optional<CutBatch> RecordReader::next_batch() {
  while (!batch_is_full() && read_record()) {
    if (held_ == kHeldRecords) copy_held_records();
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
  return std::ranges::equal(record.cells(), header_cells_, spells) &&
         record.extra_cells_are_blank();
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

  if (read_plain_record(text)) return true;

  Record& record = record_;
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
    unquote(record);
    hold(record.size());
  } else {
    return reject("expected " + std::to_string(rules_.cells) + " cells, but found " +
                  std::to_string(record.count()));
  }
  consumed_ += record.size() + 1;
  line_ += record.lines();
  return true;
}

std::span<const char*> RecordReader::next_starts() {
  return std::span(starts_).subspan(held_ * (rules_.cells + 1), rules_.cells + 1);
}

// It leaves any that may be blank, or repeat the header.
bool RecordReader::read_plain_record(std::string_view text) {
  const auto starts = next_starts();
  if (!cut_plain(text, rules_.separator, starts)) return false;
  const std::string_view line(starts.front(), starts.back() - 1);
  const auto is_empty = [&](char c) { return c == ' ' || c == '\t' || c == rules_.separator; };
  const RawCell first{starts[0], static_cast<std::uint32_t>(starts[1] - starts[0] - 1)};
  if (std::ranges::all_of(line, is_empty) ||
      (!header_cells_.empty() && spells(first, header_cells_[0]))) {
    return false;
  }
  hold(line.size());
  consumed_ += line.size() + 1;
  ++line_;
  retry_size_ = 0;
  return true;
}

// Lays out a record's cells as those of a plain one are.
void RecordReader::unquote(const Record& record) {
  const std::size_t room = record.size() + 1 + kShortCell;
  if (unquoted_size_ + room > unquoted_.size()) {
    copy_held_records();
    unquoted_.resize(std::max(unquoted_.size(), room + kUnquotedBytes));
  }
  char* out = unquoted_.data() + unquoted_size_;
  const char** start = next_starts().data();
  for (const RawCell& cell : record.cells()) {
    *start++ = out;
    if (cell.size <= kShortCell && !cell.has_doubled_quotes) [[likely]] {
      std::memcpy(out, cell.data, kShortCell);
      out += cell.size + 1;
    } else {
      out = cell.copy_to(out) + 1;
    }
  }
  *start = out;
  unquoted_size_ = out - unquoted_.data();
}

void RecordReader::hold(std::size_t bytes) {
  ++held_;
  lines_.push_back(line_);
  batch_bytes_ += bytes;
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
  held_ = unquoted_size_ = 0;
}

void RecordReader::copy_held_cells(Column& column) {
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
  const std::size_t stride = rules_.cells + 1;
  const char* const* start = &starts_[column.position];
#pragma GCC unroll 4
  for (std::size_t left = held_; left > 0; --left, start += stride) {
    const auto length = static_cast<std::size_t>(start[1] - start[0] - 1);
    if (length <= kShortCell) [[likely]] {
      std::memcpy(bytes + size, *start, kShortCell);
    } else {
      bytes = make_room(length);
      std::memcpy(bytes + size, *start, length);
    }
    size += length;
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
