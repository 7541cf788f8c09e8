// Many tables in one call, on arrays that the caller owns: for mapped tables and PyTorch's layers.
#include <nanobind/stl/string.h>
#include <nanobind/stl/vector.h>

#include <deque>

#include "bags.h"
#include "ops/dense_gradient.h"
#include "ops/training.h"

namespace hotrow::bindings {
namespace {

using nb::handle;

CheckedOptimizer py_optimizer(handle settings) {
  const auto rule = nb::cast<std::string>(settings["rule"]);
  return {Checks(rule), optimizer_from(rule.c_str(), settings)};
}

const char* op_of(handle call) { return nb::cast<const char*>(call[0]); }

/// From a tuple of the operator's name, the features, the bags, the mode and the padding.
struct Call {
  Call(Site& site, handle call)
      : check(site.op()),
        features(integers({site.op(), "features"}, call[1])),
        arrays(site, call[2]),
        options(bag_options(site.op(), call[3], call[4])) {}

  Checks check;
  std::vector<std::int64_t> features;
  BagArrays arrays;
  BagOptions options;
};

/// A call that reads its tables. They come first, so that lists follow them to their device.
struct Reading {
  Reading(handle call_in, handle tables_in)
      : site(op_of(call_in)), held(read_tables(tables_in)), call(site, call_in) {
    tables.reserve(held.size());
    for (const Array& table : held) tables.push_back(checked_table(call.check, table.view()));
    shape = pooled_shape(call.check, tables, call.features, call.arrays.bags());
  }

  std::deque<Array> read_tables(handle tables_in) {
    std::deque<Array> all;
    for (const handle table : tables_in) all.push_back(site.input("table", table));
    return all;
  }

  [[nodiscard]] DType dtype(bool wide) const {
    return wide ? sum_type(tables.front().view.dtype()) : tables.front().view.dtype();
  }

  /// Calls `body(device, batch)`, without the GIL. A forward call has no `grad`.
  template <class Body>
  void run(const ConstView* grad, const Body& body) const {
    without_gil([&] {
      const auto device = (grad == nullptr ? start_forward : backend_for)(site.context());
      body(*device, BagBatch(call.check, *device, tables, call.features, call.arrays.bags(),
                             call.options, grad));
    });
  }

  Site site;
  std::deque<Array> held;
  Call call;
  std::vector<BagTable> tables;
  Shape shape;
};

/// The result is of the kind of the ids; if `wide`, of the type of sums.
nb::object py_pool_tables(handle call, handle tables, bool wide, handle out) {
  Reading reading(call, tables);
  Result result(reading.site, out, reading.call.arrays.ids(), reading.dtype(wide), reading.shape);
  reading.run(nullptr, [&](const Backend& /*device*/, const BagBatch& batch) {
    batch.check_output({"out", result.view()}, reading.dtype(wide), reading.shape);
    batch.pool(result.view());
  });
  return result.finish();
}

struct MergedResult {
  MergedResult(Site& site, const Array& like, DType dtype, std::int64_t size, std::int64_t width)
      : rows(site, like, DType::kInt64, {size}),
        values(site, like, dtype, {size, width}),
        counts(site, like, DType::kFloat64, {size}) {}

  Result rows;
  Result values;
  Result counts;
};

/// For each table whose number is `wanted`, its distinct rows, their sums and their counts.
nb::list py_tables_grad(handle call, handle tables, handle grad_in,
                        const std::vector<std::size_t>& wanted, bool wide) {
  Reading reading(call, tables);
  const auto like = reading.site.input("grad", grad_in);
  const ConstView grad = like;
  const DType dtype = reading.dtype(wide);
  std::vector<std::optional<MergedResult>> results(wanted.size());
  reading.run(&grad, [&](const Backend& device, const BagBatch& batch) {
    const Operand pooled = batch.gradient(grad);
    const BagTerms terms = batch.terms(pooled);
    std::vector<TableMerge> jobs;
    for (const std::size_t t : wanted) {
      const auto make = [&, t, slot = &results[jobs.size()]](std::int64_t size) {
        // If a GPU's allocator fails, the arrays that it did give are dropped here.
        std::optional<nb::gil_scoped_acquire> held;
        if (reading.site.is_gpu()) held.emplace();
        const auto& out = slot->emplace(reading.site, like, dtype, size, reading.tables[t].width());
        return Merged{out.rows.view().as<std::int64_t>(), out.values.view().data(), dtype,
                      out.counts.view().as<double>()};
      };
      jobs.push_back({terms.tables.at(t), reading.tables[t].rows(), make});
    }
    device.merge_rows(jobs);
  });
  nb::list all;
  for (auto& out : results) {
    if (out)
      all.append(nb::make_tuple(out->rows.finish(), out->values.finish(), out->counts.finish()));
  }
  return all;
}

nb::list py_tables_dense_grad(handle call, handle tables, handle grad_in,
                              const std::vector<std::size_t>& wanted) {
  Reading reading(call, tables);
  const auto like = reading.site.input("grad", grad_in);
  const ConstView grad = like;
  std::deque<Result> results;
  for (const std::size_t t : wanted) {
    results.push_back(Result::sparse(reading.site, like, reading.dtype(false),
                                     reading.tables.at(t).view.shape()));
  }
  reading.run(&grad, [&](const Backend& device, const BagBatch& batch) {
    const Operand pooled = batch.gradient(grad);
    const BagTerms terms = batch.terms(pooled);
    std::vector<TableSum> sums;
    sums.reserve(wanted.size());
    for (std::size_t k = 0; k < wanted.size(); ++k) {
      sums.push_back(dense_sum(terms.tables[wanted[k]], results[k].view(), results[k].is_zero()));
    }
    device.sum_rows(sums);
  });
  nb::list all;
  for (Result& result : results) all.append(result.finish());
  return all;
}

nb::object py_tables_weights_grad(handle call, handle tables, handle grad_in) {
  Reading reading(call, tables);
  const auto like = reading.site.input("grad", grad_in);
  const ConstView grad = like;
  Result result(reading.site, like, reading.dtype(false), reading.call.arrays.ids().view().shape());
  reading.run(&grad, [&](const Backend& /*device*/, const BagBatch& batch) {
    batch.weights_gradient(batch.gradient(grad), result.view());
  });
  return result.finish();
}

/// From a tuple of the weights, moments, counter, prev_iter and steps, which `held` keeps alive.
/// The last is None on the CPU; without a half-life the two before it are too.
TableState table_state(Site& site, handle arrays, std::deque<Array>& held) {
  const auto view = [&](int at, const char* name, DType if_none) -> View {
    const nb::object array = arrays[at];
    if (array.is_none()) return {nullptr, if_none, {0}};
    return held.emplace_back(site.output(name, array)).view();
  };
  TableState state{view(0, "the table", DType::kBool), view(1, "moments", DType::kBool),
                   view(2, "counter", DType::kFloat64), view(3, "prev_iter", DType::kInt64)};
  if (site.is_gpu()) {
    const View steps = view(4, "step", DType::kInt64);
    Checks(site.op()).output({"step", steps}, DType::kInt64, {}, {});
    state.steps = steps.as<std::int64_t>();
  }
  return state;
}

Clock clock_from(const char* op, handle clock) {
  return {integer({op, "step"}, clock[0]),
          static_cast<std::uint64_t>(integer({op, "seed"}, clock[1]))};
}

void py_update_tables(handle call_in, handle states, handle grad_in,
                      const CheckedOptimizer& optimizer, handle clock_in) {
  Site site(op_of(call_in));
  std::deque<Array> held;
  std::vector<TableState> tables;
  tables.reserve(nb::len(states));
  for (const handle arrays : states) tables.push_back(table_state(site, arrays, held));
  const Call call(site, call_in);
  const auto grad = site.input("grad", grad_in);
  const Clock clock = clock_from(site.op(), clock_in);
  without_gil([&] {
    update_tables(call.check, *backend_for(site.context()), tables, call.features, grad,
                  call.arrays.bags(), call.options, optimizer, clock);
  });
}

/// Each is a tuple of a name for errors, a table's state, the gradient (rows, values, counts or
/// None, and whether the rows are distinct), the optimiser and the clock. All are on one device.
void py_update_formed(const nb::list& updates_in) {
  Site site("");
  std::deque<Array> held;
  std::vector<FormedUpdate> updates;
  for (const handle update : updates_in) {
    site.rename(op_of(update));
    const Checks check(site.op());
    const TableState table = table_state(site, update[1], held);
    const nb::object gradient = update[2];
    const SparseRows grad{held.emplace_back(site.ids("rows", gradient[0])),
                          held.emplace_back(site.input("values", gradient[1])),
                          checked_table(check, table.weights).rows()};
    std::optional<ConstView> counts;
    if (!gradient[2].is_none()) counts = held.emplace_back(site.input("counts", gradient[2]));
    updates.push_back({check, table, grad, counts, nb::cast<bool>(gradient[3]),
                       nb::cast<const CheckedOptimizer*>(update[3]),
                       clock_from(site.op(), update[4])});
  }
  without_gil([&] { update_formed(*backend_for(site.context()), updates); });
}

void py_check_finite(const char* op, const char* name, handle values_in) {
  Site site(op);
  const auto values = site.input(name, values_in);
  const Checks check(op);
  check.floats({name, values});
  without_gil([&] {
    const auto device = backend_for(site.context());
    check.finite(*device, {name, Operand(*device, values).view()});
  });
}

void py_prefer_huge_pages(handle array_in) {
  const auto array = Array::input({"hotrow", "the table"}, array_in);
  const View& view = array.view();
  if (!view.is_contiguous()) return;
  without_gil([&] { prefer_huge_pages(view.data(), view.size() * size_of(view.dtype())); });
}

}  // namespace

void bind_fused(nb::module_& module) {
  nb::class_<CheckedOptimizer>(module, "Optimizer")
      .def("moment_width", &CheckedOptimizer::moment_width);
  module.def("optimizer", py_optimizer);
  define(module, "pool_tables", py_pool_tables);
  module.def("tables_grad", py_tables_grad);
  module.def("tables_dense_grad", py_tables_dense_grad);
  module.def("tables_weights_grad", py_tables_weights_grad);
  module.def("update_tables", py_update_tables);
  module.def("update_formed", py_update_formed);
  module.def("check_finite", py_check_finite);
  module.def("prefer_huge_pages", py_prefer_huge_pages);
}

}  // namespace hotrow::bindings
