// Turns delimited text into columns, and keeps what a parser forgets: each row's physical line.
#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "trainer/text/cut_batch.h"
#include "trainer/text/records.h"

namespace hotrow::trainer {

struct RecordRules {
  char separator = ',';
  std::size_t cells = 1;
  bool trailing_separators = false;  ///< Whether empty cells may follow the last column.
  std::string header;                ///< Its text, if any. A record that repeats it is skipped.
  bool skip_bad_rows = false;
};

struct BadRow {
  std::int64_t line = 0;
  std::string cause;
};

struct Skipped {
  std::int64_t blank_rows = 0;
  std::int64_t repeated_headers = 0;
  std::int64_t trailing_separators = 0;
  std::int64_t bad_rows = 0;
  std::optional<BadRow> first_bad_row;  ///< Reading stops here, unless bad rows are skipped.
};

/// The bytes at which a batch of any format is cut short. A long batch may have twice as many.
std::size_t full_batch_bytes(std::size_t batch_rows);

/// Cuts chunks of delimited text into batches of cells.
class RecordReader {
 public:
  /// `wanted` are the columns to keep, by position.
  RecordReader(RecordRules rules, const std::vector<std::size_t>& wanted, std::size_t batch_rows,
               std::int64_t first_line);
  RecordReader(const RecordReader&) = delete;
  RecordReader& operator=(const RecordReader&) = delete;
  ~RecordReader() = default;

  /// Adds text, whose lines end in '\n'. Empty text marks the end.
  void feed(std::string_view text);
  /// The next `batch_rows` rows; fewer at the end, or if they are very long. None, if more text is
  /// needed or a bad row is in the way.
  std::optional<CutBatch> next_batch();

  [[nodiscard]] const Skipped& skipped() const { return skipped_; }
  /// The line that follows the text so far.
  [[nodiscard]] std::int64_t end_line() const;

 private:
  struct Column {
    std::size_t position = 0;
    std::size_t size = 0;
    CutColumn cut;  // Its bytes have room past `size`, so that a short cell is one fixed copy.
  };

  [[nodiscard]] std::string_view unread() const;
  [[nodiscard]] bool batch_is_full() const;
  [[nodiscard]] bool repeats_header(const Record& record) const;
  bool has_stray_quote(Record& record, Record::State state, std::string_view text) const;
  std::span<const char*> next_starts();
  bool read_record();
  bool read_plain_record(std::string_view text);
  void unquote(const Record& record);
  void hold(std::size_t bytes);
  bool reject(std::string cause);
  void start_batch();
  void copy_held_records();
  void copy_held_cells(Column& column);
  CutBatch take_batch();

  RecordRules rules_;
  std::vector<std::string> header_cells_;
  std::size_t batch_rows_;
  Skipped skipped_;

  std::string text_;  // Ends in padding.
  std::size_t consumed_ = 0;
  std::size_t retry_size_ = 0;  // An unfinished record is left until there is this much to read.
  std::int64_t line_;
  bool ended_ = false;
  bool saw_bare_quote_ = false;
  Record record_;

  // A few records are held and then copied column by column, which keeps the writes together.
  std::vector<const char*> starts_;  // For each, as `cut_plain` gives them.
  std::size_t held_ = 0;
  std::string unquoted_;  // The cells of those that are not plain.
  std::size_t unquoted_size_ = 0;

  std::vector<Column> columns_;
  std::vector<std::int64_t> lines_;
  std::size_t batch_bytes_ = 0;  // Of whole records.
};

}  // namespace hotrow::trainer
