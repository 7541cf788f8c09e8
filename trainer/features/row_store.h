// Keeps encoded rows between passes: in memory at first, then in a temporary file.
#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "trainer/features/batch.h"

namespace hotrow::trainer {

/// A stored row is its label, its weight if rows have them, a word for each encoded column, and
/// then the contents of its bags. The word of a bag's encoded column is its length.
class RowStore {
 public:
  /// Small, so that a shuffle's window draws on many places in a sorted file.
  static constexpr std::int64_t kBlockRows = 256;

  /// Blocks past `memory_bytes` go to `spill_file`, an open descriptor that the caller owns.
  RowStore(std::int64_t memory_bytes, int spill_file);

  void append(const Batch& batch);
  void clear();

  [[nodiscard]] std::int64_t rows() const { return rows_; }
  [[nodiscard]] std::int64_t blocks() const { return (rows_ + kBlockRows - 1) / kBlockRows; }
  [[nodiscard]] std::int64_t words() const { return words_; }
  /// A hash of every row that was ever appended.
  [[nodiscard]] std::uint64_t digest() const;

  /// A block's rows: the store's own, or else read from the file into `buffer`.
  std::span<const Word> read(std::int64_t block, std::vector<Word>& buffer) const;
  [[nodiscard]] std::int64_t length(const Word* row) const {
    std::int64_t words = head_words_ + columns_;
    for (const std::int64_t encoded : bag_columns_) words += row[head_words_ + encoded];
    return words;
  }
  void unpack(std::span<const Word* const> rows, Batch& batch) const;

 private:
  struct Block {
    std::size_t size;
    std::vector<Word> words;  // Empty once spilled.
    std::int64_t file_offset;
  };

  void pack(const Batch& batch, std::int64_t begin, std::int64_t end,
            std::vector<Word>& words) const;
  void seal(std::vector<Word> words);
  std::vector<Word> take_spare();

  std::int64_t memory_bytes_;
  int spill_file_;
  std::int64_t head_words_ = 0;  // Of a row's label and weight.
  std::int64_t columns_ = 0;
  std::vector<std::int64_t> bag_columns_;
  std::vector<Block> blocks_;
  std::vector<Word> open_;                 // The rows that do not fill a block.
  std::vector<std::vector<Word>> spares_;  // Fresh pages would have to be faulted in.
  std::int64_t rows_ = 0;
  std::int64_t words_ = 0;
  std::int64_t spilled_bytes_ = 0;
  std::uint64_t digest_ = 0;
};

}  // namespace hotrow::trainer
