#include "hotrow/embedding_bag.h"

#include "ops/bag_batch.h"
#include "ops/dense_gradient.h"

namespace hotrow {
namespace {

constexpr std::array<std::int64_t, 1> kOneFeature{0};

void pool_one(const Checks& check, const Context& context, const BagTable& table, DType dtype,
              const Bags& bags, const View& out, const BagOptions& options) {
  const auto device = start_forward(context);
  const BagBatch batch(check, *device, {&table, 1}, kOneFeature, bags, options);
  batch.check_output({"out", out}, dtype, batch.shape());
  batch.pool(out);
}

}  // namespace

std::int64_t bag_count(const Bags& bags) { return bag_count(Checks("embedding_bag"), bags); }

void embedding_bag(const Context& context, const ConstView& table, const Bags& bags,
                   const View& out, const BagOptions& options) {
  const Checks check("embedding_bag");
  pool_one(check, context, checked_table(check, table), table.dtype(), bags, out, options);
}

void embedding_bag(const Context& context, const QuantizedTable& table, const Bags& bags,
                   const View& out, const BagOptions& options) {
  const Checks check("embedding_bag");
  pool_one(check, context, checked_table(check, table), DType::kFloat32, bags, out, options);
}

void embedding_bag_grad(const Context& context, const ConstView& grad, const ConstView& table,
                        const Bags& bags, const View& out, const BagOptions& options) {
  const Checks check("embedding_bag_grad");
  const auto device = backend_for(context);
  const BagTable source = checked_table(check, table);
  const BagBatch batch(check, *device, {&source, 1}, kOneFeature, bags, options, &grad);
  batch.check_output({"out", out}, table.dtype(), table.shape());
  check.writable({"out", out}, {{"grad", grad}});
  const Operand pooled = batch.gradient(grad);
  write_dense(*device, batch.addends(pooled).tables.front(), out, options.out_is_zero);
}

std::int64_t embedding_bag_sparse_grad(const Context& context, const ConstView& grad,
                                       const ConstView& table, const Bags& bags,
                                       const View& out_rows, const View& out_values,
                                       const BagOptions& options) {
  const Checks check("embedding_bag_grad");
  const auto device = backend_for(context);
  const BagTable source = checked_table(check, table);
  const BagBatch batch(check, *device, {&source, 1}, kOneFeature, bags, options, &grad);
  const std::int64_t most = std::min(bags.ids.size(), table.dim(0));
  batch.check_output({"out_rows", out_rows}, DType::kInt64, {most});
  batch.check_output({"out_values", out_values}, table.dtype(), {most, table.dim(1)});
  check.writable({"out_rows", out_rows}, {{"grad", grad}});
  check.writable({"out_values", out_values}, {{"grad", grad}, {"out_rows", out_rows}});
  const Operand pooled = batch.gradient(grad);
  const BagAddends addends = batch.addends(pooled);
  TableMerge merge{addends.tables.front(), table.dim(0),
                   always({out_rows.as<std::int64_t>(), out_values.data(), table.dtype()})};
  device->merge_rows({&merge, 1});
  return merge.size;
}

void embedding_bag_weights_grad(const Context& context, const ConstView& grad,
                                const ConstView& table, const Bags& bags, const View& out,
                                const BagOptions& options) {
  const Checks check("embedding_bag_weights_grad");
  if (options.mode != Pooling::kSum)
    check.fail("the mode is not 'sum', but only sums have weights");
  const BagTable source = checked_table(check, table);
  const auto device = backend_for(context);
  const BagBatch batch(check, *device, {&source, 1}, kOneFeature, bags, options, &grad);
  batch.check_output({"out", out}, table.dtype(), bags.ids.shape());
  check.writable({"out", out}, {{"grad", grad}});
  batch.weights_gradient(batch.gradient(grad), out);
}

}  // namespace hotrow
