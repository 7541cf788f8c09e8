// Cuts one record of delimited text into cells. Lines end in '\n'.
#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <string_view>
#include <vector>

namespace hotrow::trainer {

/// A cell in place, without the quotes around it.
struct RawCell {
  const char* data = nullptr;
  std::uint32_t size = 0;
  bool quoted = false;
  bool has_doubled_quotes = false;

  [[nodiscard]] std::string_view trimmed() const;
  [[nodiscard]] bool is_blank() const { return trimmed().empty(); }
  /// Writes at most `size` bytes, with each doubled quote made single, and returns their end.
  char* copy_to(char* out) const;
};

/// The cells of one record of delimited text.
class Record {
 public:
  enum class State : std::uint8_t { kWhole, kUnfinished, kBadQuote };
  /// A cut may read this far past the end of its text.
  static constexpr std::size_t kPadding = 64;

  /// Cells after the first `most_cells` are counted, but not kept.
  Record(char separator, std::size_t most_cells);

  /// Reads the record at the start of `text`. The accessors describe it only if it is whole.
  State cut(std::string_view text);
  /// Reads the first line, taking quotes as text.
  State cut_line(std::string_view text) { return cut_cell_by_cell(text, false); }

  [[nodiscard]] std::span<const RawCell> cells() const {
    return {cells_.data(), count_ < most_cells_ ? count_ : most_cells_};
  }
  [[nodiscard]] std::size_t count() const { return count_; }
  [[nodiscard]] std::size_t size() const { return size_; }  ///< Without the final newline.
  [[nodiscard]] std::int64_t lines() const { return lines_; }
  [[nodiscard]] bool extra_cells_are_blank() const { return extra_cells_are_blank_; }
  [[nodiscard]] bool is_blank() const;
  /// In TSV, whether an unquoted cell holds a quote, which a writer that quotes would not allow.
  [[nodiscard]] bool has_bare_quote() const { return has_bare_quote_; }
  /// Whether it is `""`, which is how a table of one column writes an empty cell.
  [[nodiscard]] bool is_lone_quoted_cell() const { return count_ == 1 && cells_[0].quoted; }

 private:
  State cut_cell_by_cell(std::string_view text, bool heed_quotes);

  char separator_;
  std::size_t most_cells_;
  std::vector<RawCell> cells_;
  std::size_t count_ = 0;
  std::size_t size_ = 0;
  std::int64_t lines_ = 1;
  bool extra_cells_are_blank_ = true;
  bool has_bare_quote_ = false;
};

/// Whether `text` starts with the usual record: one line with no quote, and `starts.size() - 1`
/// cells. If so, each ends one byte before the next of `starts`. It reads up to `Record::kPadding`
/// bytes past the text, and writes as many places past `starts`.
bool cut_plain(std::string_view text, char separator, std::span<const char*> starts);

struct SampleRow {
  std::vector<std::string> cells;
  std::int64_t first_line = 0;
  std::int64_t last_line = 0;
  std::size_t begin = 0;  ///< With `end`, its bytes in the text, without the final newline.
  std::size_t end = 0;
  bool bad_quote = false;  ///< If so, this is one line whose quotes were taken as text.
};

/// The first records that are not blank, whatever their widths, for judging a file's layout.
std::vector<SampleRow> sample_rows(std::string_view text, char separator, std::size_t most_rows,
                                   std::size_t most_cells);

}  // namespace hotrow::trainer
