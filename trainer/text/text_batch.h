// Columns of text, borrowed through the Arrow C data interface.
#pragma once

#include <cstdint>
#include <string_view>
#include <vector>

namespace hotrow::trainer {

// The two structures of https://arrow.apache.org/docs/format/CDataInterface.html
struct ArrowSchema {
  const char* format;
  const char* name;
  const char* metadata;
  std::int64_t flags;
  std::int64_t n_children;
  ArrowSchema** children;
  ArrowSchema* dictionary;
  void (*release)(ArrowSchema*);
  void* private_data;
};

struct ArrowArray {
  std::int64_t length;
  std::int64_t null_count;
  std::int64_t offset;
  std::int64_t n_buffers;
  std::int64_t n_children;
  const void** buffers;
  ArrowArray** children;
  ArrowArray* dictionary;
  void (*release)(ArrowArray*);
  void* private_data;
};

/// An array of strings or large strings. A null reads as an empty cell.
class TextColumn {
 public:
  TextColumn(const ArrowSchema& schema, const ArrowArray& array, std::int64_t parent_offset);

  std::string_view operator[](std::int64_t row) const {
    row += offset_;
    const bool is_null = valid_ != nullptr && ((valid_[row / 8] >> (row % 8)) & 1) == 0;
    return {bytes_ + start(row), bytes_ + start(is_null ? row : row + 1)};
  }

  /// Calls `visit(i, cell)` with the cells from `begin` up to `end`, where `i` counts from 0.
  void for_each(std::int64_t begin, std::int64_t end, const auto& visit) const {
    if (large_ || valid_ != nullptr) {
      for (std::int64_t row = begin; row < end; ++row) visit(row - begin, (*this)[row]);
      return;
    }
    const char* const bytes = bytes_;
    const auto* const starts = static_cast<const std::int32_t*>(starts_) + offset_ + begin;
    const std::int64_t count = end - begin;
#pragma GCC unroll 4
    for (std::int64_t i = 0; i < count; ++i) {
      const std::int64_t first = starts[i];
      visit(i, std::string_view(bytes + first, starts[i + 1] - first));
    }
  }

  /// The first `rows` cells end to end, with whatever lies under the nulls.
  [[nodiscard]] std::string_view joined(std::int64_t rows) const {
    if (rows == 0) return {};
    return {bytes_ + start(offset_), bytes_ + start(offset_ + rows)};
  }

 private:
  [[nodiscard]] std::int64_t start(std::int64_t row) const {
    return large_ ? static_cast<const std::int64_t*>(starts_)[row]
                  : static_cast<const std::int32_t*>(starts_)[row];
  }

  bool large_;
  std::int64_t offset_;
  const std::uint8_t* valid_ = nullptr;
  const void* starts_ = nullptr;
  const char* bytes_ = nullptr;
};

struct TextBatch {
  std::vector<TextColumn> columns;
  std::int64_t rows = 0;
  std::vector<bool> decimal_commas;  ///< For each column, how to read 1,234 and 1.234.
};

/// A view of a record batch, which must outlive it.
TextBatch view_batch(const ArrowSchema& schema, const ArrowArray& array,
                     std::vector<bool> decimal_commas);

}  // namespace hotrow::trainer
