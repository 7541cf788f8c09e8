#include "hotrow/index_select.h"

#include "ops/checks.h"

namespace hotrow {
namespace {

Shape with_extent(Shape shape, int dim, std::int64_t extent) {
  shape[dim] = extent;
  return shape;
}

std::int64_t index_length(const Checks& check, const ConstView& index) {
  check.id_type({"index", index});
  if (index.rank() != 1 && (index.rank() != 2 || index.dim(1) != 1)) {
    check.fail("index has shape ", to_string(index.shape()), ", but must have shape [n] or [n, 1]");
  }
  return index.dim(0);
}

/// The sum that `index_add` and `index_select_grad` share.
void add_slices(const Checks& check, const Backend& device, const Argument& target_name,
                const View& target, const ConstView& index, const Argument& source,
                std::int64_t dim, Start start) {
  const int axis = check.dim(dim, target_name);
  check.summable(target_name);
  check.dtype(source, target.dtype());
  check.shape(source, with_extent(target.shape(), axis, index_length(check, index)));
  check.writable(target_name, {{"index", index}, source});
  device.expect(needs_of_sum(index, source.view, target.dtype()));
  const Operand ids = check.ids_below(device, {"index", index}, target.dim(axis), axis);
  const Operand addends(device, source.view);

  const std::int64_t outer = target.shape().slice(0, axis).size();
  const std::int64_t inner = target.shape().slice(axis + 1, target.rank()).size();
  const TableSum sum{{target.data(), target.dtype(), outer, target.dim(axis), inner},
                     {ids.ids(), addends.addends(inner)},
                     start};
  device.sum_rows({&sum, 1});
}

}  // namespace

Shape index_select_shape(const ConstView& x, const ConstView& index, std::int64_t dim) {
  const Checks check("index_select");
  const int axis = check.dim(dim, {"x", x});
  return with_extent(x.shape(), axis, index_length(check, index));
}

void index_select(const Context& context, const ConstView& x, const ConstView& index,
                  std::int64_t dim, const View& out) {
  const Checks check("index_select");
  const auto device = start_forward(context);
  const int axis = check.dim(dim, {"x", x});
  check.output({"out", out}, x.dtype(), index_select_shape(x, index, dim),
               {{"x", x}, {"index", index}});
  const Operand ids = check.ids_below(*device, {"index", index}, x.dim(axis), axis);
  device->gather(x, axis, ids.ids(), out);
}

Shape index_select_grad_shape(const ConstView& grad, std::int64_t size, std::int64_t dim) {
  const Checks check("index_select_grad");
  check.summable({"grad", grad});
  check.extent("size", size);
  return with_extent(grad.shape(), check.dim(dim, {"grad", grad}), size);
}

void index_select_grad(const Context& context, const ConstView& grad, const ConstView& index,
                       std::int64_t dim, const View& out, bool out_is_zero) {
  add_slices(Checks("index_select_grad"), *backend_for(context), {"out", out}, out, index,
             {"grad", grad}, dim, out_is_zero ? Start::kZeros : Start::kUnset);
}

void index_add(const Context& context, const View& target, const ConstView& index,
               const ConstView& source, std::int64_t dim) {
  add_slices(Checks("index_add"), *backend_for(context), {"target", target}, target, index,
             {"source", source}, dim, Start::kTarget);
}

}  // namespace hotrow
