// Many tables in one call, on arrays that the caller owns: for mapped tables and PyTorch's layers.
#include <nanobind/stl/string.h>

#include <deque>

#include "bags.h"
#include "ops/training.h"

namespace hotrow::bindings {
namespace {

using nb::handle;

CheckedOptimizer py_optimizer(handle settings) {
  const auto rule = nb::cast<std::string>(settings["rule"]);
  return {Checks(rule), optimizer_from(rule.c_str(), settings)};
}

/// From a tuple of the operator's name, the features, the bags, the mode and the padding.
struct Call {
  explicit Call(handle call)
      : op(nb::cast<const char*>(call[0])),
        check(op),
        features(integers({op, "features"}, call[1])),
        arrays(op, call[2]),
        options(bag_options(op, call[3], call[4])) {}

  Call(handle call, handle tables_in) : Call(call) {
    for (const handle table : tables_in) {
      held.push_back(Array::input({op, "table"}, table));
      tables.push_back(checked_table(check, held.back().view()));
    }
    shape = pooled_shape(check, tables, features, arrays.bags());
  }

  [[nodiscard]] DType dtype(bool wide) const {
    return wide ? sum_type(tables.front().view.dtype()) : tables.front().view.dtype();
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

/// The result is of the kind of the ids; if `wide`, of the type of sums.
nb::object py_pool_tables(handle call_in, handle tables, bool wide, handle out) {
  const Call call(call_in, tables);
  Result result({call.op, "out"}, out, call.arrays.ids(), call.dtype(wide), call.shape);
  without_gil([&] {
    const BagBatch batch = call.batch();
    batch.check_output({"out", result.view()}, call.dtype(wide), call.shape);
    batch.pool(result.view());
  });
  return result.finish();
}

struct MergedResult {
  MergedResult(const Array& like, DType dtype, std::int64_t most, std::int64_t width)
      : rows(like, DType::kInt64, {most}),
        values(like, dtype, {most, width}),
        counts(like, DType::kFloat64, {most}) {}

  Result rows;
  Result values;
  Result counts;
  std::int64_t size = 0;
};

/// For each wanted table, its distinct rows, their sums and their counts; else None.
nb::list py_tables_grad(handle call_in, handle tables, handle grad_in, handle wanted, bool wide) {
  const Call call(call_in, tables);
  const auto grad = Array::input({call.op, "grad"}, grad_in);
  std::vector<bool> is_wanted;
  is_wanted.reserve(call.tables.size());
  for (std::size_t t = 0; t < call.tables.size(); ++t)
    is_wanted.push_back(bool(nb::bool_(wanted[t])));

  std::vector<std::optional<MergedResult>> results(call.tables.size());
  without_gil([&] {
    BagBatch batch = call.batch();
    const Operand pooled = batch.gradient(grad);
    const std::vector<RowTerms> terms = batch.terms(pooled);
    std::vector<MergeJob> jobs;
    for (std::size_t t = 0; t < terms.size(); ++t) {
      if (!is_wanted[t]) continue;
      const BagTable& table = call.tables[t];
      MergedResult& out = results[t].emplace(
          grad, call.dtype(wide), std::min(std::ssize(terms[t].ids), table.rows()), table.width());
      const Merged merged{out.rows.view().as<std::int64_t>(), out.values.view().data(),
                          call.dtype(wide), out.counts.view().as<double>()};
      jobs.push_back({&terms[t], table.rows(), merged, &out.size});
    }
    merge_tables(backend({}), jobs);
  });
  nb::list all;
  for (auto& out : results) {
    all.append(
        out ? nb::object(nb::make_tuple(out->rows.finish(out->size), out->values.finish(out->size),
                                        out->counts.finish(out->size)))
            : nb::none());
  }
  return all;
}

nb::object py_tables_weights_grad(handle call_in, handle tables, handle grad_in) {
  const Call call(call_in, tables);
  const auto grad = Array::input({call.op, "grad"}, grad_in);
  Result result(grad, call.dtype(false), call.arrays.ids().view().shape());
  without_gil([&] {
    const BagBatch batch = call.batch();
    batch.weights_gradient(batch.gradient(grad), result.view());
  });
  return result.finish();
}

/// From a tuple of the weights, moments, counter and prev_iter, which `held` keeps alive.
TableState table_state(const char* op, handle arrays, std::deque<Array>& held) {
  const auto view = [&](int at, const char* name) {
    return held.emplace_back(Array::output({op, name}, arrays[at])).view();
  };
  return {view(0, "the table"), view(1, "moments"), view(2, "counter"), view(3, "prev_iter")};
}

Clock clock_from(const char* op, handle clock) {
  return {integer({op, "step"}, clock[0]),
          static_cast<std::uint64_t>(integer({op, "seed"}, clock[1]))};
}

void py_update_tables(handle call_in, handle states, handle grad_in,
                      const CheckedOptimizer& optimizer, handle clock_in) {
  const Call call(call_in);
  const auto grad = Array::input({call.op, "grad"}, grad_in);
  const Clock clock = clock_from(call.op, clock_in);
  std::deque<Array> held;
  std::vector<TableState> tables;
  tables.reserve(nb::len(states));
  for (const handle arrays : states) tables.push_back(table_state(call.op, arrays, held));
  without_gil([&] {
    update_tables(call.check, backend({}), tables, call.features, grad, call.arrays.bags(),
                  call.options, optimizer, clock);
  });
}

/// Each is a tuple of a name for errors, a table's state, the gradient (rows, values, and counts or
/// None), the optimiser and the clock.
void py_update_formed(const nb::list& updates_in) {
  std::deque<Array> held;
  std::vector<FormedUpdate> updates;
  for (const handle update : updates_in) {
    const auto* op = nb::cast<const char*>(update[0]);
    const Checks check(op);
    const TableState table = table_state(op, update[1], held);
    const nb::object gradient = update[2];
    const SparseRows grad{held.emplace_back(Array::ids({op, "rows"}, gradient[0])),
                          held.emplace_back(Array::input({op, "values"}, gradient[1])),
                          checked_table(check, table.weights).rows()};
    std::optional<ConstView> counts;
    if (!gradient[2].is_none())
      counts = held.emplace_back(Array::input({op, "counts"}, gradient[2]));
    updates.push_back({check, table, grad, counts, nb::cast<const CheckedOptimizer*>(update[3]),
                       clock_from(op, update[4])});
  }
  without_gil([&] { update_formed(backend({}), updates); });
}

void py_check_finite(const char* op, const char* name, handle values_in) {
  const auto values = Array::input({op, name}, values_in);
  const Checks check(op);
  check.floats({name, values});
  without_gil([&] { check.finite(backend({}), {name, Operand(backend({}), values).view()}); });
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
  module.def("tables_weights_grad", py_tables_weights_grad);
  module.def("update_tables", py_update_tables);
  module.def("update_formed", py_update_formed);
  module.def("check_finite", py_check_finite);
  module.def("prefer_huge_pages", py_prefer_huge_pages);
}

}  // namespace hotrow::bindings
