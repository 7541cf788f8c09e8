// Many tables in one call, on arrays that the caller owns.
#include "ops/training.h"

#include <nanobind/stl/string.h>

#include "bags.h"

namespace hotrow::bindings {
namespace {

using nb::handle;

CheckedOptimizer py_optimizer(handle settings) {
  const auto rule = nb::cast<std::string>(settings["rule"]);
  return {Checks(rule), optimizer_from(rule.c_str(), settings)};
}

/// The arguments that a forward pass and its gradients share.
struct Call {
  Call(handle op_in, handle tables_in, handle features_in, handle bags_in, handle mode,
       handle padding_idx)
      : op(nb::cast<const char*>(op_in)),
        check(op),
        features(integers({op, "features"}, features_in)),
        arrays(op, bags_in),
        options(bag_options(op, mode, padding_idx)) {
    for (const handle table : tables_in) {
      tables.push_back(
          checked_table(check, held.emplace_back(Array::input({op, "table"}, table)).view()));
    }
    shape = pooled_shape(check, tables, features, arrays.bags());
  }

  [[nodiscard]] BagBatch batch() const {
    return {check, backend({}), tables, features, arrays.bags(), options};
  }

  const char* op;
  Checks check;
  std::vector<std::int64_t> features;
  BagArrays arrays;
  BagOptions options;
  std::vector<Array> held;
  std::vector<BagTable> tables;
  Shape shape;
};

/// The result is in the type of sums, and of the kind of the ids.
nb::object py_pool_tables(handle op, handle tables, handle features, handle bags, handle mode,
                          handle padding_idx, handle out) {
  const Call call(op, tables, features, bags, mode, padding_idx);
  const DType dtype = sum_type(call.tables.front().view.dtype());
  Result result({call.op, "out"}, out, call.arrays.ids(), dtype, call.shape);
  without_gil([&] {
    const BagBatch batch = call.batch();
    batch.check_output({"out", result.view()}, dtype, call.shape);
    batch.pool(result.view());
  });
  return result.finish();
}

}  // namespace

void bind_fused(nb::module_& module) {
  nb::class_<CheckedOptimizer>(module, "Optimizer")
      .def("moment_width", &CheckedOptimizer::moment_width);
  define(module, "optimizer", py_optimizer);
  define(module, "pool_tables", py_pool_tables);
}

}  // namespace hotrow::bindings
