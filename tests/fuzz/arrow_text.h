// Columns of text in Arrow's structures, laid out in any way that its specification allows.
#pragma once

#include <array>
#include <deque>
#include <vector>

#include "input.h"
#include "trainer/text/text_batch.h"

namespace hotrow::fuzz {

using Columns = std::vector<std::vector<std::string>>;

/// Pieces of numbers, words and lists, with the spaces and marks that surround them.
std::string any_cell(Input& input);
/// Each draws on a few cells, so that values repeat.
Columns any_columns(Input& input, std::size_t count, int64_t rows);

/// Of a record batch. `large` says which of its columns have 64-bit offsets.
struct TextSchema {
  explicit TextSchema(const std::vector<bool>& large);

  std::vector<trainer::ArrowSchema> columns;
  std::vector<trainer::ArrowSchema*> pointers;
  trainer::ArrowSchema batch{};
};

/// Each buffer is a heap block of exactly its size. Empty cells may become nulls.
class ArrowText {
 public:
  /// With a spent `layout`, there are no slices, nulls or large strings.
  ArrowText(const Columns& columns, Input& layout);

  /// Breaks a rule of the specification, in a way that the structures themselves show.
  void damage(Input& input);

  [[nodiscard]] trainer::TextBatch view(bool decimal_comma) const;

 private:
  struct Column {
    std::vector<std::uint8_t> valid;
    std::vector<std::int32_t> starts;
    std::vector<int64_t> large_starts;
    std::vector<char> bytes;
    std::array<const void*, 3> buffers{};
    trainer::ArrowArray array{};
  };

  void add(const std::vector<std::string>& cells, bool large, Input& layout);

  std::vector<bool> large_;
  TextSchema schema_;
  std::deque<Column> columns_;
  std::vector<trainer::ArrowArray*> pointers_;
  std::array<const void*, 1> buffers_{};
  trainer::ArrowArray batch_{};
};

}  // namespace hotrow::fuzz
