// One pass over stored rows in a seeded order, in bounded memory.
#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <vector>

#include "trainer/features/row_store.h"

namespace hotrow::trainer {

/// Each row draws a number from 0 to 1. Those from `from` up to `to` are selected.
struct Selection {
  std::uint64_t seed = 0;
  double from = 0;
  double to = 1;
  std::int64_t drawing = INT64_MAX;  ///< Later rows draw nothing, and are selected if `to` is 1.

  [[nodiscard]] std::int64_t count(std::int64_t rows) const;
};

/// Shuffles the blocks, then the rows within each window of blocks. The order depends only on
/// the store's contents and the seed; without a seed it is the file's. The store must not change
/// while a pass is in use.
class Pass {
 public:
  Pass(const RowStore& store, const Selection& selection, std::optional<std::uint64_t> seed,
       std::int64_t most_rows);

  /// The next rows, `count` at most, good until the next call. Empty at the end.
  std::span<const Word* const> next(std::int64_t count);
  void skip(std::int64_t rows);

  [[nodiscard]] const RowStore& store() const { return *store_; }

 private:
  void fill_window();

  const RowStore* store_;
  Selection selection_;
  std::optional<std::uint64_t> seed_;
  std::int64_t rows_left_;
  std::vector<std::int64_t> blocks_;        // Those not yet read, the next one last.
  std::vector<std::vector<Word>> buffers_;  // For the window's spilled blocks.
  std::vector<const Word*> window_;
  std::int64_t given_ = 0;  // Of the window's rows.
};

}  // namespace hotrow::trainer
