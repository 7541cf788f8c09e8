// A table of one of torch's optimisers, whose rows may be stale.
#pragma once

#include "array.h"
#include "ops/gpu_history.h"
#include "ops/stale_rows.h"

namespace hotrow::bindings {

/// It holds the table and its moments, and is given in place of the table.
struct LaggingTable {
  LaggingTable() = default;
  LaggingTable(LaggingTable&&) = default;  // Or nanobind would try to copy it

  std::vector<Array> arrays;  ///< The weights come first
  std::unique_ptr<StaleRows> stale;
  // On a GPU, in place of that. The history and the stamps lie in the last of the arrays.
  std::optional<GpuHistory> history;
  StampedRows stamped;
  bool has_stale_rows = false;
};

/// An argument that is a table or a `LaggingTable`.
struct GivenTable {
  explicit GivenTable(nb::handle table)
      : lagging(nb::isinstance<LaggingTable>(table) ? nb::inst_ptr<LaggingTable>(table) : nullptr),
        weights(lagging != nullptr ? lagging->arrays.front().source() : table) {}

  [[nodiscard]] StaleRows* stale() const {
    return lagging != nullptr ? lagging->stale.get() : nullptr;
  }
  /// Null if all rows are current, so that a CUDA graph may read them.
  [[nodiscard]] const StampedRows* stamped() const {
    return lagging != nullptr && lagging->has_stale_rows ? &lagging->stamped : nullptr;
  }

  LaggingTable* lagging;
  nb::handle weights;
};

}  // namespace hotrow::bindings
