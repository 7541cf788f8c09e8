#include "hotrow/sparse_rows.h"

#include "ops/checks.h"

namespace hotrow {

std::int64_t merge_rows(const Context& context, const SparseRows& sparse, const View& rows,
                        const View& values) {
  const Checks check("SparseRows");
  const Backend& device = backend(context);
  check.summable({"values", sparse.values});
  const Operand ids = check.sparse_rows(device, sparse);
  check.output({"the merged rows", rows}, DType::kInt64, sparse.rows.shape(),
               {{"rows", sparse.rows}, {"values", sparse.values}});
  check.output({"the merged values", values}, sparse.values.dtype(), sparse.values.shape(),
               {{"rows", sparse.rows}, {"values", sparse.values}, {"the merged rows", rows}});
  const Operand terms(device, sparse.values);
  return device.merge_rows({ids.ids(), terms.terms(values.dim(1))}, sparse.height,
                           {rows.as<std::int64_t>(), values.data(), values.dtype()});
}

}  // namespace hotrow
