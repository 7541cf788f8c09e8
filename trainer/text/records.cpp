#include "trainer/text/records.h"

#include <algorithm>
#include <array>
#include <bit>
#include <cstring>

#ifdef __SSE2__
#include <emmintrin.h>
#endif

namespace hotrow::trainer {
namespace {

constexpr std::size_t kBlock = Record::kPadding;

using Bytes = signed char __attribute__((vector_size(16)));

// One bit for each lane of a comparison.
std::uint64_t lane_bits(Bytes matches) {
#ifdef __SSE2__
  return _mm_movemask_epi8(std::bit_cast<__m128i>(matches));
#else
  static_assert(std::endian::native == std::endian::little);
  const auto gather = [](std::uint64_t half) {
    return ((half & 0x8040201008040201) * 0x0101010101010101) >> 56;
  };
  const auto halves = std::bit_cast<std::array<std::uint64_t, 2> >(matches);
  return gather(halves[0]) | (gather(halves[1]) << 8);
#endif
}

Bytes load(const char* from) {
  Bytes bytes;
  std::memcpy(&bytes, from, sizeof(bytes));
  return bytes;
}

std::uint64_t newlines_and(char other, Bytes bytes) {
  return lane_bits((bytes == '\n') | (bytes == static_cast<signed char>(other)));
}

// The text's size, if there is neither.
std::size_t find_newline_or(char other, std::string_view text, std::size_t at) {
  for (; at < text.size(); at += sizeof(Bytes)) {
    const std::uint64_t found = newlines_and(other, load(text.data() + at));
    if (found != 0) return std::min(at + std::countr_zero(found), text.size());
  }
  return text.size();
}

struct BlockMarks {
  std::uint64_t separators = 0;
  std::uint64_t stops = 0;  // Newlines and quotes.
};

BlockMarks find_marks(const char* block, char separator) {
  BlockMarks marks;
#pragma GCC unroll 4
  for (std::size_t at = 0; at < kBlock; at += sizeof(Bytes)) {
    const Bytes bytes = load(block + at);
    marks.separators |= lane_bits(bytes == static_cast<signed char>(separator)) << at;
    marks.stops |= newlines_and('"', bytes) << at;
  }
  return marks;
}

bool is_space(char c) { return c == ' ' || c == '\t'; }

std::size_t skip_spaces(std::string_view text, std::size_t at, char separator) {
  while (at < text.size() && is_space(text[at]) && text[at] != separator) ++at;
  return at;
}

RawCell cell_of(std::string_view text) {
  return {text.data(), static_cast<std::uint32_t>(text.size())};
}

struct Quotation {
  std::size_t closing = 0;  // The text's size, if there is no closing quote.
  std::int64_t newlines = 0;
  bool has_doubled_quotes = false;
};

Quotation read_quotation(std::string_view text, std::size_t opening) {
  Quotation found;
  for (std::size_t at = opening + 1;; ++at) {
    found.closing = at = find_newline_or('"', text, at);
    if (at == text.size()) return found;
    if (text[at] == '\n') {
      ++found.newlines;
    } else if (at + 1 < text.size() && text[at + 1] == '"') {
      ++at;
      found.has_doubled_quotes = true;
    } else {
      return found;
    }
  }
}

}  // namespace

bool cut_plain(std::string_view text, char separator, std::span<const char*> starts) {
  const char** start = starts.data();
  const char** const last = &starts.back();
  *start++ = text.data();
  for (std::size_t at = 0; at < text.size() && start <= last; at += kBlock) {
    const char* const block = text.data() + at;
    const BlockMarks marks = find_marks(block, separator);
    const std::uint64_t before_stop = (marks.stops - 1) & ~marks.stops;
    for (std::uint64_t bits = marks.separators & before_stop; bits != 0; bits &= bits - 1) {
      *start++ = block + 1 + static_cast<unsigned>(std::countr_zero(bits));
    }
    if (marks.stops == 0) continue;
    const std::size_t end = at + std::countr_zero(marks.stops);
    *last = text.data() + end + 1;
    return start == last && end < text.size() && text[end] == '\n';
  }
  return false;
}

std::string_view RawCell::trimmed() const {
  std::string_view text(data, size);
  while (!text.empty() && is_space(text.front())) text.remove_prefix(1);
  while (!text.empty() && is_space(text.back())) text.remove_suffix(1);
  return text;
}

char* RawCell::copy_to(char* out) const {
  if (!has_doubled_quotes) return std::copy_n(data, size, out);
  for (std::size_t i = 0; i < size; i += data[i] == '"' ? 2 : 1) *out++ = data[i];
  return out;
}

Record::Record(char separator, std::size_t most_cells)
    : separator_(separator), most_cells_(most_cells), cells_(most_cells) {}

bool Record::is_blank() const {
  return std::ranges::all_of(cells(), &RawCell::is_blank) && extra_cells_are_blank_;
}

Record::State Record::cut(std::string_view text) {
  has_bare_quote_ = false;
  return cut_cell_by_cell(text, true);
}

[[gnu::flatten]] Record::State Record::cut_cell_by_cell(std::string_view text, bool heed_quotes) {
  const auto ends_cell = [separator = separator_](char c) { return c == separator || c == '\n'; };
  count_ = 0;
  lines_ = 1;
  extra_cells_are_blank_ = true;
  for (std::size_t begin = 0;;) {
    RawCell cell;
    std::size_t end = skip_spaces(text, begin, separator_);
    if (heed_quotes && end < text.size() && text[end] == '"') {
      const Quotation quotation = read_quotation(text, end);
      if (quotation.closing == text.size()) return State::kUnfinished;
      const std::string_view inside = text.substr(end + 1, quotation.closing - end - 1);
      end = skip_spaces(text, quotation.closing + 1, separator_);
      if (end == text.size()) return State::kUnfinished;
      // Text after the quotes, as in `"Weird" Al`, makes them text too, if that moves no cell.
      if (ends_cell(text[end])) {
        cell = cell_of(inside);
        cell.quoted = true;
        cell.has_doubled_quotes = quotation.has_doubled_quotes;
        lines_ += quotation.newlines;
      } else if (std::ranges::any_of(inside, ends_cell)) {
        return State::kBadQuote;
      }
      // Quotes that have slipped out of step could otherwise run on through the whole file.
      if (lines_ > 1 && count_ > 2 * most_cells_) return State::kBadQuote;
    }
    if (!cell.quoted) {
      end = find_newline_or(separator_, text, end);
      if (end == text.size()) return State::kUnfinished;
      const std::string_view plain = text.substr(begin, end - begin);
      has_bare_quote_ = has_bare_quote_ || (separator_ == '\t' && plain.find('"') != plain.npos);
      cell = cell_of(plain);
    }

    if (count_ < most_cells_) {
      cells_[count_] = cell;
    } else if (!cell.is_blank()) {
      extra_cells_are_blank_ = false;
    }
    ++count_;
    size_ = end;
    if (text[end] == '\n') return State::kWhole;
    begin = end + 1;
  }
}

std::vector<SampleRow> sample_rows(std::string_view text, char separator, std::size_t most_rows,
                                   std::size_t most_cells) {
  const std::string padded = std::string(text).append(Record::kPadding, '\0');
  text = std::string_view(padded).substr(0, text.size());
  std::vector<SampleRow> rows;
  Record record(separator, most_cells);
  std::int64_t line = 1;
  for (std::size_t at = 0; rows.size() < most_rows; at += record.size() + 1) {
    const Record::State state = record.cut(text.substr(at));
    const bool whole = state == Record::State::kWhole;
    if (!whole && record.cut_line(text.substr(at)) != Record::State::kWhole) break;
    if (!record.is_blank() || record.is_lone_quoted_cell()) {
      SampleRow row{{}, line, line + record.lines() - 1, at, at + record.size(), !whole};
      for (const RawCell& cell : record.cells()) {
        std::string& copy = row.cells.emplace_back(cell.size, '\0');
        copy.resize(cell.copy_to(copy.data()) - copy.data());
      }
      rows.push_back(std::move(row));
    }
    if (state == Record::State::kUnfinished) break;  // What follows may be the inside of a cell.
    line += record.lines();
  }
  return rows;
}

}  // namespace hotrow::trainer
