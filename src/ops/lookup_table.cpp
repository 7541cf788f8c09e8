#include "hotrow/lookup_table.h"

#include "ops/checks.h"
#include "ops/dense_gradient.h"

namespace hotrow {

Shape lookup_table_shape(const ConstView& table, const ConstView& ids) {
  Checks("lookup_table").rank({"table", table}, 2);
  return ids.shape().append(table.dim(1));
}

void lookup_table(const Context& context, const ConstView& table, const ConstView& ids,
                  const View& out) {
  const Checks check("lookup_table");
  const auto device = start_forward(context);
  check.output({"out", out}, table.dtype(), lookup_table_shape(table, ids),
               {{"table", table}, {"ids", ids}});
  const Operand rows = check.ids_below(*device, {"ids", ids}, table.dim(0));
  device->gather(table, 0, rows.ids(), out);
}

Shape lookup_table_grad_shape(const ConstView& grad, const ConstView& ids, std::int64_t rows) {
  const Checks check("lookup_table_grad");
  check.summable({"grad", grad});
  check.extent("rows", rows);
  if (grad.rank() == 0) check.fail("grad has shape [], but must hold one row for each id");
  const std::int64_t width = grad.dim(grad.rank() - 1);
  // Paddle's ids end in a dimension of 1, which their gradient lacks.
  const int last = ids.rank() - 1;
  const bool is_paddles =
      last >= 0 && ids.dim(last) == 1 && grad.shape() == ids.shape().slice(0, last).append(width);
  if (!is_paddles && grad.shape() != Shape{ids.size(), width}) {
    check.shape({"grad", grad}, ids.shape().append(width));
  }
  return {rows, width};
}

void lookup_table_grad(const Context& context, const ConstView& grad, const ConstView& ids,
                       const View& out, const GradOptions& options) {
  const Checks check("lookup_table_grad");
  const auto device = backend_for(context);
  check.rank({"out", out}, 2);
  check.output({"out", out}, grad.dtype(), lookup_table_grad_shape(grad, ids, out.dim(0)),
               {{"grad", grad}, {"ids", ids}});
  const std::int64_t skip = check.padding(options.padding_idx, out.dim(0));
  device->expect(needs_of_sum(ids, grad, grad.dtype()));
  const Operand rows = check.ids_below(*device, {"ids", ids}, out.dim(0));
  const Operand addends(*device, grad);
  write_dense(*device, {rows.ids(), addends.addends(out.dim(1)), skip}, out, options.out_is_zero);
}

std::int64_t lookup_table_sparse_grad(const Context& context, const ConstView& grad,
                                      const ConstView& ids, std::int64_t rows, const View& out_rows,
                                      const View& out_values, const GradOptions& options) {
  const Checks check("lookup_table_grad");
  const auto device = backend_for(context);
  const Shape shape{ids.size(), lookup_table_grad_shape(grad, ids, rows)[1]};
  check.output({"out_rows", out_rows}, DType::kInt64, {shape[0]}, {{"grad", grad}, {"ids", ids}});
  check.output({"out_values", out_values}, grad.dtype(), shape,
               {{"grad", grad}, {"ids", ids}, {"out_rows", out_rows}});
  const std::int64_t skip = check.padding(options.padding_idx, rows);
  device->expect(needs_of_sum(ids, grad, grad.dtype()));
  const Operand wide = check.ids_below(*device, {"ids", ids}, rows);
  const Operand values(*device, grad);

  const Temporary listed(*device, DType::kInt64, {shape[0]});
  auto* positions = listed.view().as<std::int64_t>();
  const std::int64_t count = device->positions_without(wide.ids(), skip, rows, positions);
  const Ids kept(positions, count);
  device->gather(wide.ids(), 0, kept, {out_rows.data(), DType::kInt64, {count}});
  device->gather({values.view().data(), grad.dtype(), shape}, 0, kept,
                 {out_values.data(), grad.dtype(), {count, shape[1]}});
  return count;
}

}  // namespace hotrow
