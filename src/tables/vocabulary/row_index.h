// The hash table from keys to rows.
#pragma once

#include "tables/vocabulary/probe_table.h"

namespace hotrow {

struct RowSlot {
  std::uint64_t key = 0;
  std::int64_t row = 0;

  [[nodiscard]] bool used() const { return row != 0; }
};

using RowIndex = ProbeTable<RowSlot>;

}  // namespace hotrow
