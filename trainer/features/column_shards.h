// The processes that train one model together.
#pragma once

#include <cstdint>
#include <functional>
#include <span>
#include <vector>

#include "hotrow/view.h"

namespace hotrow::trainer {

/// Each column and cross has one owner, which alone has its vocabulary and its weights. All ranks
/// go through the same rows in the same steps, and add up their parts of each score.
struct ColumnShards {
  int rank = 0;
  int size = 1;
  std::vector<int> column_owners = {};  ///< Empty for one process.
  /// Replaces an array with its sum over the ranks. All must call it, from their callers' threads.
  std::function<void(const View&)> add_up = {};

  template <class Numbers>
  void sum(Numbers&& numbers) const {  // NOLINT(*-missing-std-forward)
    if (size > 1 && !numbers.empty()) add_up(View(numbers));
  }
  [[nodiscard]] bool owns_column(std::size_t column) const {
    return size == 1 || column_owners.at(column) == rank;
  }
};

}  // namespace hotrow::trainer
