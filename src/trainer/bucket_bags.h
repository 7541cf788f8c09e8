// The buckets of all numeric columns, as bags in one table.
#pragma once

#include <cstdint>
#include <vector>

#include "trainer/buckets.h"

namespace hotrow::trainer {

/// Numbers in the same span share all their buckets, so a batch needs only one bag for each span
/// that it touches, however many of its cells lie there.
class BucketBags {
 public:
  struct Batch {
    /// Each cell's span, numbered across the columns; after `group`, its bag.
    std::vector<std::int32_t> cells;
    std::vector<std::int64_t> ids;
    std::vector<std::int64_t> offsets;
    std::vector<std::int32_t> bag_of_span;  ///< -1 between calls.
    std::vector<std::int32_t> span_of_bag;
  };

  /// Returns the number of the column's first span.
  std::int32_t add_column(const Buckets& buckets);
  /// Makes a bag of each distinct span in `batch.cells`.
  void group(Batch& batch) const;

  /// The table's height: column by column, each resolution's buckets.
  [[nodiscard]] std::int64_t rows() const { return rows_; }

 private:
  std::vector<std::int32_t> ids_;  // Span by span.
  std::vector<std::int32_t> starts_{0};
  std::int64_t rows_ = 0;
};

}  // namespace hotrow::trainer
