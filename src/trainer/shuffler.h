// One pass over stored rows in a seeded order, in bounded memory.
#pragma once

#include <cstdint>
#include <vector>

#include "trainer/row_store.h"

namespace hotrow::trainer {

/// Shuffles the blocks, then the rows within each window of blocks. The order depends only on
/// the store's contents and the seed.
class Shuffler {
 public:
  Shuffler(const RowStore& store, std::vector<std::int64_t> blocks, std::uint64_t seed);

  /// Replaces `out` with the next rows, `count` at most. False once there are none.
  bool next(std::int64_t count, Rows& out);

 private:
  void fill_window();

  const RowStore* store_;
  std::vector<std::int64_t> blocks_;  // Those not yet read.
  std::uint64_t seed_;
  std::vector<std::vector<Word>> buffers_;  // For the window's spilled blocks.
  std::vector<const Word*> order_;          // The window's rows not yet given out.
};

}  // namespace hotrow::trainer
