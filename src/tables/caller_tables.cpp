#include "tables/caller_tables.h"

#include <ranges>

#include "hotrow/lookup_table.h"
#include "ops/dense_gradient.h"
#include "ops/stale_rows.h"

namespace hotrow {
namespace {

/// Calls `body(device, batch, grad)`, with all of them checked.
template <class Body>
void with_gradient(const BagCall& call, const ConstView& grad, const Body& body) {
  const auto device = backend_for(call.context);
  const BagBatch batch(call.check, *device, call.tables, call.features, call.bags, call.options,
                       &grad);
  body(*device, batch, batch.gradient(grad));
}

}  // namespace

void pool_tables(const BagCall& call, DType dtype, const View& out) {
  const auto device = start_forward(call.context);
  const BagBatch batch(call.check, *device, call.tables, call.features, call.bags, call.options);
  batch.check_output({"out", out}, dtype, batch.shape());
  batch.pool(out);
}

void merged_gradients(const BagCall& call, const ConstView& grad,
                      std::span<const std::size_t> wanted, const MergedMaker& make) {
  with_gradient(call, grad, [&](const Backend& device, const BagBatch& batch, const Operand& own) {
    const BagAddends addends = batch.addends(own);
    std::vector<TableMerge> jobs;
    jobs.reserve(wanted.size());
    for (const std::size_t t : wanted) {
      jobs.push_back({addends.tables.at(t), call.tables[t].rows(),
                      [&make, k = jobs.size()](std::int64_t size) { return make(k, size); }});
    }
    device.merge_rows(jobs);
  });
}

void dense_gradients(const BagCall& call, const ConstView& grad,
                     std::span<const DenseGradient> wanted) {
  with_gradient(call, grad, [&](const Backend& device, const BagBatch& batch, const Operand& own) {
    const BagAddends addends = batch.addends(own);
    std::vector<TableSum> sums;
    sums.reserve(wanted.size());
    for (const auto& [table, out, out_is_zero] : wanted) {
      sums.push_back(dense_sum(addends.tables.at(table), out, out_is_zero));
    }
    device.sum_rows(sums);
  });
}

void weights_gradient(const BagCall& call, const ConstView& grad, const View& out) {
  with_gradient(call, grad, [&](const Backend&, const BagBatch& batch, const Operand& own) {
    batch.weights_gradient(own, out);
  });
}

void look_up_current(const Checks& check, const Context& context, const BagTable& table,
                     const ConstView& ids, const View& out) {
  if (table.stale != nullptr) {
    table.stale->catch_up(check.ids_below(host_backend(), {"ids", ids}, table.rows()).ids());
  } else if (table.stamped != nullptr) {
    check.id_type({"ids", ids});
    const auto gpu = backend_for(context);
    gpu->catch_up_ids(*table.stamped, Operand(*gpu, ids, DType::kInt64).ids());
  }
  lookup_table(context, table.view, ids, out);
}

void merged_lookup_gradient(const Checks& check, const Context& context, const ConstView& table,
                            const ConstView& ids, const ConstView& grad,
                            std::optional<std::int64_t> padding_idx, const MergedMaker& make) {
  const Shape shape = lookup_table_grad_shape(grad, ids, checked_table(check, table).rows());
  const std::int64_t skip = check.padding(padding_idx, shape[0]);
  const DType sums = sum_type(table.dtype());
  const auto device = backend_for(context);
  device->expect(needs_of_sum(ids, grad, sums));
  const Operand rows = check.ids_below(*device, {"ids", ids}, shape[0]);
  const Operand addends(*device, grad, sums);
  TableMerge job{{rows.ids(), addends.addends(shape[1]), skip}, shape[0], [&](std::int64_t size) {
                   return make(0, size);
                 }};
  device->merge_rows({&job, 1});
}

bool are_bags_of_one(const ConstView& ids, const ConstView& offsets) {
  if (ids.rank() != 1 || offsets.dtype() != ids.dtype() || offsets.shape() != ids.shape())
    return false;
  if (ids.dtype() != DType::kInt64 && ids.dtype() != DType::kInt32) return false;
  const Operand starts(host_backend(), offsets, DType::kInt64);
  return std::ranges::equal(starts.ids(), std::views::iota(std::int64_t{0}, ids.size()));
}

void check_finite(const Checks& check, const Context& context, const Argument& values) {
  check.floats(values);
  const auto device = backend_for(context);
  check.finite(*device, {values.name, Operand(*device, values.view).view()});
}

}  // namespace hotrow
