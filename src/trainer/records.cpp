#include "trainer/records.h"

#include <algorithm>

namespace hotrow::trainer {
namespace {

constexpr std::size_t kNone = std::string_view::npos;
constexpr std::size_t kMaxRecordBytes = std::size_t{64} << 20;

struct Extent {
  std::size_t size = kNone;  // Without the final newline; kNone while the record is unfinished.
  std::int64_t cells = 1;
  std::int64_t newlines = 0;
  bool text_after_quote = false;
};

// Narrow sums let the compiler count 16 bytes at a time.
std::int64_t count_byte(std::string_view text, char byte) {
  constexpr std::size_t kRun = 240;
  std::int64_t total = 0;
  for (std::size_t at = 0; at < text.size(); at += kRun) {
    std::uint8_t count = 0;
    for (const char c : text.substr(at, kRun)) count += static_cast<std::uint8_t>(c == byte);
    total += count;
  }
  return total;
}

std::size_t skip_spaces(std::string_view text, std::size_t at, char separator) {
  while (at < text.size() && (text[at] == ' ' || text[at] == '\t') && text[at] != separator) ++at;
  return at;
}

std::size_t closing_quote(std::string_view text, std::size_t opening) {
  std::size_t at = text.find('"', opening + 1);
  while (at != kNone && at + 1 < text.size() && text[at + 1] == '"') at = text.find('"', at + 2);
  return at;
}

// Appends a record that has quotes to `out`, less the spaces that would hide them from the parser.
Extent copy_quoted(std::string_view text, char separator, std::string& out) {
  Extent extent;
  for (std::size_t begin = 0;; ++extent.cells) {
    begin = skip_spaces(text, begin, separator);
    std::size_t end = begin;
    if (begin < text.size() && text[begin] == '"') {
      end = closing_quote(text, begin);
      if (end == kNone) return extent;
      extent.newlines += count_byte(text.substr(begin, end - begin), '\n');
      end = skip_spaces(text, end + 1, separator);
      extent.text_after_quote = end < text.size() && text[end] != separator && text[end] != '\n';
      if (extent.text_after_quote) return extent;
    }
    while (end < text.size() && text[end] != separator && text[end] != '\n') ++end;
    if (end == text.size()) return extent;
    out.append(text.substr(begin, end - begin));
    if (text[end] == '\n') {
      extent.size = end;
      return extent;
    }
    out.push_back(separator);
    begin = end + 1;
  }
}

Extent copy_record(std::string_view text, char separator, std::string& out) {
  const std::size_t end = text.find('\n');
  if (end == kNone) return {};
  const std::string_view line = text.substr(0, end);
  if (line.find('"') != kNone) return copy_quoted(text, separator, out);
  out.append(line);
  return {.size = end, .cells = 1 + count_byte(line, separator)};
}

bool is_blank(std::string_view record, char separator) {
  return std::ranges::all_of(
      record, [=](char c) { return c == separator || c == ' ' || c == '\t' || c == '"'; });
}

// Removes up to `count` empty cells from the end of `out`, and returns how many are left to remove.
std::int64_t drop_empty_cells(std::string& out, char separator, std::int64_t count) {
  for (; count > 0; --count) {
    const std::size_t at = out.rfind(separator);
    const std::string_view cell = std::string_view(out).substr(at + 1);
    if (cell != R"("")" && cell.find_first_not_of(' ') != kNone) break;
    out.resize(at);
  }
  return count;
}

}  // namespace

Records frame_records(std::string_view text, std::int64_t first_line, bool last,
                      const RecordRules& rules) {
  Records records;
  records.next_line = first_line;
  records.text.reserve(text.size());

  while (records.consumed < text.size()) {
    const std::string_view rest = text.substr(records.consumed);
    const std::size_t start = records.text.size();
    const Extent extent = copy_record(rest, rules.separator, records.text);
    if (extent.size == kNone) {
      records.text.resize(start);
      if (extent.text_after_quote || last) {
        records.fault =
            R"(a quoted cell is not closed properly (a quote inside one is written ""))";
      } else if (rest.size() > kMaxRecordBytes) {
        records.fault = "the row is longer than 64 MiB; is a quote not closed?";
      }
      break;
    }

    const std::string_view record = rest.substr(0, extent.size);
    const std::int64_t extra = extent.cells - rules.cells;
    if (is_blank(record, rules.separator)) {
      ++records.blank_rows;
      records.text.resize(start);
    } else if (record == rules.header) {
      ++records.repeated_headers;
      records.text.resize(start);
    } else if (extra == 0 || (extra > 0 && rules.trailing_separators &&
                              drop_empty_cells(records.text, rules.separator, extra) == 0)) {
      records.trailing_separators += static_cast<std::int64_t>(extra > 0);
      records.text.push_back('\n');
      records.lines.push_back(records.next_line);
    } else {
      records.text.resize(start);
      records.fault = "expected " + std::to_string(rules.cells) + " cells, but found " +
                      std::to_string(extent.cells);
      break;
    }
    records.consumed += extent.size + 1;
    records.next_line += extent.newlines + 1;
  }
  return records;
}

}  // namespace hotrow::trainer
