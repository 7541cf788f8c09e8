// Groups the equal cells of a column, so that each is read, and looked up, only once a step.
#pragma once

#include <array>
#include <cstdint>

#include "trainer/features/batch.h"
#include "trainer/text/text_batch.h"

namespace hotrow::trainer {

/// Groups are numbered as they first appear. Cells that differ only in trailing spaces may share
/// one, and long cells are told apart by their hashes, as the vocabularies do. Equal cells are
/// never split, since a decayed count would round otherwise, and released checkpoints would not
/// resume.
class CellGroups {
 public:
  static constexpr std::int64_t kMostRows = 16384;

  /// Groups the rows from `begin` up to `end`, which are `kMostRows` at most.
  void assign(const TextColumn& cells, std::int64_t begin, std::int64_t end);

  [[nodiscard]] std::int64_t size() const { return size_; }
  [[nodiscard]] std::int64_t first_row(std::int64_t group) const { return begin_ + firsts_[group]; }
  /// The rows in each group.
  [[nodiscard]] const std::uint32_t* times() const { return times_.data(); }

  /// Gives each row, from the first that was grouped, its group's word.
  void spread(const Word* by_group, Word* by_row) const;

 private:
  static constexpr std::size_t kSlotsForARow = 4;

  std::uint16_t add_group(std::uint64_t key, std::int64_t row);

  // A hash table of the groups, with linear probing. The first is left out, so 0 marks a free slot.
  std::array<std::uint16_t, kSlotsForARow * kMostRows> slots_{};
  // Of each row.
  std::array<std::uint16_t, kMostRows> groups_{};
  // Of each group.
  std::array<std::uint64_t, kMostRows> keys_{};
  std::array<std::uint16_t, kMostRows> firsts_{};
  std::array<std::uint32_t, kMostRows> times_{};
  std::int64_t begin_ = 0;
  std::int64_t rows_ = 0;
  std::int64_t size_ = 0;
};

}  // namespace hotrow::trainer
