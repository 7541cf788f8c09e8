// A list of a gradient's rows, as an update takes it.
#pragma once

#include "ops/checks.h"

namespace hotrow {

/// Checks a formed gradient for `table`, finiteness included, and holds it as addends.
class SparseGradient {
 public:
  SparseGradient(const Checks& check, const Backend& device, const View& table,
                 const SparseRows& grad);

  [[nodiscard]] RowAddends addends() const {
    return {rows_.ids(), values_.addends(values_.view().dim(1))};
  }

  [[nodiscard]] double largest() const { return largest_; }

 private:
  Operand rows_;
  Operand values_;
  double largest_;
};

}  // namespace hotrow
