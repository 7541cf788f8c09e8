// Cuts delimited text into whole records, and keeps what a parser forgets: their physical lines.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace hotrow::trainer {

struct RecordRules {
  char separator = ',';
  std::int64_t cells = 1;
  bool trailing_separators = false;  ///< Whether empty cells may follow the last column.
  std::string header;                ///< A record with this text is skipped.
};

struct Records {
  std::string text;                 ///< Records of exactly `cells` cells, each ending in '\n'.
  std::vector<std::int64_t> lines;  ///< The line on which each starts.
  std::size_t consumed = 0;         ///< Bytes of the input that were used.
  std::int64_t next_line = 0;
  std::int64_t blank_rows = 0;
  std::int64_t repeated_headers = 0;
  std::int64_t trailing_separators = 0;
  std::optional<std::string> fault;  ///< What is wrong with the record on `next_line`.
};

/// Takes the whole records at the start of `text`, whose lines end in '\n'. Unless `last`, an
/// unfinished record is left for a later call.
Records frame_records(std::string_view text, std::int64_t first_line, bool last,
                      const RecordRules& rules);

}  // namespace hotrow::trainer
