// Rows that were cut from text, as columns that Arrow can take over without a copy.
#pragma once

#include <cstdint>
#include <vector>

#include "runtime/memory.h"
#include "trainer/text/text_batch.h"

namespace hotrow::trainer {

/// The buffers of an Arrow string array.
struct CutColumn {
  Scratch<std::int32_t> offsets;  ///< One more than the rows.
  Buffer bytes;
};

struct CutBatch {
  std::vector<CutColumn> columns;
  std::vector<std::int64_t> lines;  ///< The line on which each row starts.
};

/// A record batch that owns the columns, until its `release` is called.
ArrowArray to_arrow(std::vector<CutColumn> columns, std::int64_t rows);

}  // namespace hotrow::trainer
