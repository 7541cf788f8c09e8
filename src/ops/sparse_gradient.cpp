#include "ops/sparse_gradient.h"

namespace hotrow {
namespace {

Operand checked_rows(const Checks& check, const Backend& device, const View& table,
                     const SparseRows& grad) {
  if (grad.height != table.dim(0)) {
    check.fail("the gradient's height is ", grad.height, ", but the table has ", table.dim(0),
               " rows");
  }
  check.floats({"values", grad.values});
  Operand rows = check.sparse_rows(device, grad);
  check.shape({"values", grad.values}, {grad.rows.dim(0), table.dim(1)});
  return rows;
}

}  // namespace

SparseGradient::SparseGradient(const Checks& check, const Backend& device, const View& table,
                               const SparseRows& grad)
    : rows_(checked_rows(check, device, table, grad)),
      values_(device, grad.values, sum_type(table.dtype())),
      largest_(check.finite(device, {"values", values_.view()})) {}

}  // namespace hotrow
