#include "hotrow/sparse_rows.h"

#include "ops/checks.h"
#include "ops/dense_gradient.h"

namespace hotrow {

std::int64_t merge_rows(const Context& context, const SparseRows& sparse, const View& rows,
                        const View& values) {
  const Checks check("SparseRows");
  const auto device = backend_for(context);
  check.summable({"values", sparse.values});
  device->expect(needs_of_sum(sparse.rows, sparse.values, sparse.values.dtype()));
  const Operand ids = check.sparse_rows(*device, sparse);
  check.output({"the merged rows", rows}, DType::kInt64, sparse.rows.shape(),
               {{"rows", sparse.rows}, {"values", sparse.values}});
  check.output({"the merged values", values}, sparse.values.dtype(), sparse.values.shape(),
               {{"rows", sparse.rows}, {"values", sparse.values}, {"the merged rows", rows}});
  const Operand addends(*device, sparse.values);
  TableMerge merge{{ids.ids(), addends.addends(values.dim(1))},
                   sparse.height,
                   always({rows.as<std::int64_t>(), values.data(), values.dtype()})};
  device->merge_rows({&merge, 1});
  return merge.size;
}

Shape to_dense_shape(const SparseRows& sparse) {
  const Checks check("SparseRows");
  check.summable({"values", sparse.values});
  check.extent("height", sparse.height);
  check.rank({"values", sparse.values}, 2);
  return {sparse.height, sparse.values.dim(1)};
}

void to_dense(const Context& context, const SparseRows& sparse, const View& out, bool out_is_zero) {
  const Checks check("SparseRows");
  const auto device = backend_for(context);
  check.output({"out", out}, sparse.values.dtype(), to_dense_shape(sparse),
               {{"rows", sparse.rows}, {"values", sparse.values}});
  device->expect(needs_of_sum(sparse.rows, sparse.values, sparse.values.dtype()));
  const Operand ids = check.sparse_rows(*device, sparse);
  const Operand addends(*device, sparse.values);
  write_dense(*device, {ids.ids(), addends.addends(out.dim(1))}, out, out_is_zero);
}

}  // namespace hotrow
