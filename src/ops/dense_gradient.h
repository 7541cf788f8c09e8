// The last step of every dense gradient of a table.
#pragma once

#include "backend/backend.h"

namespace hotrow {

/// The sum that sets each row of `out` (`[rows, width]`) to that of its addends, or to zeros.
inline TableSum dense_sum(const RowAddends& addends, const View& out, bool out_is_zero) {
  return {{out.data(), out.dtype(), 1, out.dim(0), out.dim(1)},
          addends,
          out_is_zero ? Start::kZeros : Start::kUnset};
}

inline void write_dense(const Backend& device, const RowAddends& addends, const View& out,
                        bool out_is_zero) {
  const TableSum sum = dense_sum(addends, out, out_is_zero);
  device.sum_rows({&sum, 1});
}

}  // namespace hotrow
