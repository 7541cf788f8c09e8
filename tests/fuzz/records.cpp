// Delimited text: the same rows however it arrives, and the cells that a writer put there.
#include <algorithm>

#include "arrow_text.h"
#include "targets.h"
#include "trainer/text/record_reader.h"

namespace hotrow::fuzz {
namespace {

using namespace trainer;
using Rows = std::vector<std::vector<std::string>>;

constexpr std::array<std::string_view, 14> kTokens{
    "a",     ",",
    "\n",    "\"",
    " ",     "\"\"",
    "\t",    "\r",
    "A",     "\",\"",
    "a,a\n", ";",
    "\"\n",  "a cell that is longer than one block of bytes, as the cutter reads them"};

struct Reading {
  Rows rows;
  std::vector<int64_t> lines;
  std::array<int64_t, 5> skipped{};

  bool operator==(const Reading&) const = default;
};

// Through Arrow's structures, as the trainer gets them.
void take(CutBatch batch, Reading& reading) {
  const int64_t rows = std::ssize(batch.lines);
  ArrowArray array = to_arrow(std::move(batch.columns), rows);
  const TextSchema schema(std::vector<bool>(array.n_children));
  const TextBatch text = view_batch(schema.batch, array, std::vector<bool>(array.n_children));
  for (int64_t row = 0; row < rows; ++row) {
    auto& cells = reading.rows.emplace_back();
    for (const TextColumn& column : text.columns) cells.emplace_back(column[row]);
  }
  array.release(&array);
  reading.lines.insert(reading.lines.end(), batch.lines.begin(), batch.lines.end());
}

/// Each chunk is whole lines, of `chunk_bytes` or more.
Reading read(std::string_view text, const RecordRules& rules, std::size_t chunk_bytes,
             std::size_t batch_rows) {
  std::vector<std::size_t> wanted;
  while (wanted.size() < rules.cells) wanted.push_back(wanted.size());
  RecordReader reader(rules, wanted, batch_rows, 1);
  Reading reading;
  for (bool ended = false; !ended;) {
    ended = text.empty();
    const std::size_t size = std::min(text.find('\n', chunk_bytes), text.size() - 1) + 1;
    reader.feed(text.substr(0, size));
    text.remove_prefix(size);
    while (auto batch = reader.next_batch()) take(*std::move(batch), reading);
  }
  const Skipped& skipped = reader.skipped();
  reading.skipped = {skipped.blank_rows, skipped.repeated_headers, skipped.trailing_separators,
                     skipped.bad_rows, skipped.first_bad_row ? skipped.first_bad_row->line : 0};
  // The rows before a fault that stops the reading are given only if they fill a batch.
  if (skipped.first_bad_row && !rules.skip_bad_rows) return {{}, {}, reading.skipped};
  return reading;
}

bool fuzz_any_text(Input& input, RecordRules rules) {
  rules.trailing_separators = input.flag();
  rules.skip_bad_rows = input.flag();
  if (input.flag()) rules.header = input.text(kTokens, 6);
  const std::size_t chunk_bytes = input.below(100);
  const std::size_t batch_rows = 1 + input.below(40);
  std::string text = input.text(kTokens, 255) + '\n';
  std::ranges::replace(text, '\r', '\n');
  require(text.find('\r') == std::string::npos, "lines end in a line feed");

  const Reading whole = read(text, rules, text.size(), 1000);
  require(whole == read(text, rules, chunk_bytes, batch_rows), "chunks and batches change no row");
  require(std::ranges::adjacent_find(whole.lines, std::greater_equal()) == whole.lines.end(),
          "rows start on rising lines");

  text.resize(text.size() - std::min(chunk_bytes, text.size()));
  for (const SampleRow& row : sample_rows(text, rules.separator, batch_rows, rules.cells)) {
    const auto lines_before = [&](std::size_t at) {
      return std::ranges::count(std::string_view(text).substr(0, at), '\n');
    };
    require(text.at(row.end) == '\n' && row.first_line == lines_before(row.begin) + 1 &&
                row.last_line == lines_before(row.end) + 1,
            "a sampled row knows its place");
  }
  return whole.skipped.back() == 0;
}

std::string in_quotes(std::string_view cell) {
  std::string text = "\"";
  for (const char c : cell) text.append(c == '"' ? 2 : 1, c);
  return text + '"';
}

bool fuzz_written_table(Input& input, const RecordRules& rules) {
  const std::string special{'"', '\n', rules.separator};
  Reading written;
  std::string text;
  for (int64_t left = input.below(60); left > 0; --left) {
    std::vector<std::string> cells(rules.cells);
    for (std::string& cell : cells) cell = input.text(kTokens, 3);
    cells.back() += 'z';  // Blank rows are skipped.
    written.rows.push_back(cells);
    written.lines.push_back(std::ranges::count(text, '\n') + 1);
    for (const std::string& cell : cells) {
      const bool is_plain = cell.find_first_of(special) == std::string::npos;
      text += (is_plain && !input.one_in(8) ? cell : in_quotes(cell)) + rules.separator;
    }
    text.back() = '\n';
  }
  require(read(text, rules, input.below(100), 1 + input.below(40)) == written,
          "a table that was written is read back");
  return true;
}

}  // namespace

bool records(Input& input) {
  RecordRules rules;
  rules.separator = input.pick({',', '\t', ' ', ';', '\0', '\xA7'});
  rules.cells = 1 + input.below(input.one_in(8) ? 80 : 4);
  return input.flag() ? fuzz_any_text(input, rules) : fuzz_written_table(input, rules);
}

}  // namespace hotrow::fuzz
