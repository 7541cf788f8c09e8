// Keeps encoded rows between epochs: in memory at first, then in a temporary file.
#pragma once

#include <array>
#include <cstdint>
#include <vector>

#include "trainer/rows.h"

namespace hotrow::trainer {

enum class Part : std::uint8_t { kTraining, kValidation };

class RowStore {
 public:
  /// Small, so that a shuffle's window draws on many places in a sorted file.
  static constexpr std::int64_t kBlockRows = 256;

  /// Blocks past `memory_bytes` go to `spill_file`, an open descriptor that the caller owns.
  RowStore(std::int64_t width, std::int64_t memory_bytes, int spill_file);

  void append(Part part, std::span<const Word> row);
  /// Makes blocks of the rows that do not fill one.
  void flush();

  [[nodiscard]] std::vector<std::int64_t> blocks(Part part) const;
  [[nodiscard]] std::vector<std::int64_t> blocks() const;
  /// A block's rows: the store's own, or else read from the file into `buffer`.
  std::span<const Word> read(std::int64_t block, std::vector<Word>& buffer) const;

  [[nodiscard]] std::int64_t rows(Part part) const { return rows_[static_cast<int>(part)]; }
  [[nodiscard]] std::int64_t rows() const { return rows_[0] + rows_[1]; }
  [[nodiscard]] std::int64_t width() const { return width_; }

 private:
  struct Block {
    Part part;
    std::size_t size;
    std::vector<Word> words;  // Empty once spilled.
    std::int64_t file_offset;
  };

  void seal(Part part);

  std::int64_t width_;
  std::int64_t memory_left_;
  int spill_file_;
  std::int64_t spilled_bytes_ = 0;
  std::vector<Block> blocks_;
  std::array<std::vector<Word>, 2> open_;
  std::array<std::int64_t, 2> rows_{};
};

}  // namespace hotrow::trainer
