// Many tables in one call, on arrays that the caller owns: for mapped tables and PyTorch's layers.
#include <nanobind/stl/string.h>
#include <nanobind/stl/vector.h>

#include <deque>

#include "bags.h"
#include "common/hash.h"
#include "ops/dense_gradient.h"
#include "ops/training.h"
#include "runtime/parallel.h"

namespace hotrow::bindings {
namespace {

using nb::handle;

CheckedOptimizer py_optimizer(handle settings) {
  const auto rule = nb::cast<std::string>(settings["rule"]);
  return {Checks(rule), optimizer_from(rule.c_str(), settings)};
}

const char* op_of(handle call) { return nb::cast<const char*>(call[0]); }

/// From a tuple of the operator's name, the features, the ids, offsets and weights, the mode and
/// the padding. The last two are lists if each table has its own.
struct Call {
  Call(Site& site, handle call)
      : op(site.op()),
        check(op),
        features(integers({site.op(), "features"}, call[1])),
        arrays(site, call, 2),
        mode(call[5]),
        padding(call[6]) {
    if (!is_per_table()) options = bag_options(site.op(), mode, padding);
  }

  [[nodiscard]] bool is_per_table() const {
    return nb::isinstance<nb::list>(mode) && nb::isinstance<nb::list>(padding);
  }

  /// The next of the call's tables.
  void add_table(const ConstView& view) {
    const std::size_t number = tables.size();
    BagTable& table = tables.emplace_back(checked_table(check, view));
    if (is_per_table()) table.options = bag_options(op, mode[number], padding[number]);
  }

  const char* op;
  Checks check;
  std::vector<std::int64_t> features;
  BagArrays arrays;
  nb::object mode;
  nb::object padding;
  BagOptions options;
  std::vector<BagTable> tables;
};

/// A call that reads its tables. They come first, so that lists follow them to their device.
struct Reading {
  Reading(handle call_in, handle tables_in)
      : site(op_of(call_in)), held(read_tables(tables_in)), call(site, call_in) {
    for (const Array& table : held) call.add_table(table.view());
    shape = pooled_shape(call.check, tables, call.features, call.arrays.bags());
  }

  std::vector<Array> read_tables(handle tables_in) {
    std::vector<Array> all;
    all.reserve(nb::len(tables_in));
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
  std::vector<Array> held;
  Call call;
  const std::vector<BagTable>& tables = call.tables;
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

/// The arguments of one step on any number of tables, which are all on one device.
class StepArguments {
 public:
  /// A tuple of a call, its tables and the gradient. A table that is to be updated is a trainee.
  void add_batch(handle batch) {
    const nb::object tables = batch[1];
    auto& trainees = trainees_.emplace_back();
    std::vector<ConstView> views;
    for (const handle table : tables) {
      const bool is_trained = nb::isinstance<nb::tuple>(table);
      trainees.push_back(is_trained ? std::optional(trainee(table)) : std::nullopt);
      views.push_back(is_trained ? trainees.back()->state.weights
                                 : hold(site_.input("table", table)));
    }
    site_.rename(op_of(batch[0]));
    Call& call = calls_.emplace_back(site_, batch[0]);
    for (const ConstView& view : views) call.add_table(view);
    call.check.features(call.features, std::ssize(views));
    batches_.push_back({call.check, call.tables, trainees, call.features, call.arrays.bags(),
                        call.options, hold(site_.input("grad", batch[2]))});
  }

  /// A tuple of a trainee and its gradient: rows, values, counts or None, whether the rows are
  /// distinct, and the padding or None.
  void add_formed(handle update) {
    const Trainee own = trainee(update[0]);
    const nb::object gradient = update[1];
    FormedUpdate formed{
        .trainee = own,
        .grad = {hold(site_.ids("rows", gradient[0])), hold(site_.input("values", gradient[1])),
                 checked_table(own.check, own.state.weights).rows()},
        .is_distinct = nb::cast<bool>(gradient[3]),
        .padding_idx = optional_integer({site_.op(), "padding_idx"}, gradient[4])};
    if (!gradient[2].is_none()) formed.counts = hold(site_.input("counts", gradient[2]));
    formed_.push_back(formed);
  }

  void run() const {
    without_gil([&] { update_tables(*backend_for(site_.context()), batches_, formed_); });
  }

 private:
  const View& hold(Array array) { return held_.emplace_back(std::move(array)).view(); }

  /// From a tuple of a name for errors; the weights, moments, counter and prev_iter; the step; the
  /// optimiser; and the seed. Without a half-life there is None for the counter's two. The step is
  /// this one's number or, on a GPU, a tensor that counts those so far.
  Trainee trainee(handle given) {
    site_.rename(op_of(given));
    const Checks check(site_.op());
    const auto view = [&](int at, const char* name, DType if_none) -> View {
      const nb::object array = given[at];
      return array.is_none() ? View{nullptr, if_none, {0}} : hold(site_.output(name, array));
    };
    TableState state{view(1, "the table", DType::kBool), view(2, "moments", DType::kBool),
                     view(3, "counter", DType::kFloat64), view(4, "prev_iter", DType::kInt64)};
    Clock clock{1, mix64(integer({site_.op(), "seed"}, given[7]), 0)};
    if (site_.is_gpu()) {
      const View steps = view(5, "step", DType::kInt64);
      check.output({"step", steps}, DType::kInt64, {}, {});
      state.steps = steps.as<std::int64_t>();
    } else {
      clock.step = integer({site_.op(), "step"}, given[5]);
    }
    return {check, state, nb::cast<const CheckedOptimizer*>(given[6]), clock};
  }

  Site site_{""};
  std::deque<Array> held_;
  std::deque<Call> calls_;
  std::deque<std::vector<std::optional<Trainee>>> trainees_;
  std::vector<BagUpdate> batches_;
  std::vector<FormedUpdate> formed_;
};

void py_update_tables(const nb::list& batches, const nb::list& formed) {
  StepArguments step;
  for (const handle batch : batches) step.add_batch(batch);
  for (const handle update : formed) step.add_formed(update);
  step.run();
}

/// Calls a function with no more threads than `limit()`. Its arguments are the limit, the function
/// and the function's own, which are passed on as they lie: a layer makes such a call every time.
PyObject* py_with_threads(PyObject* /*module*/, PyObject* const* arguments, Py_ssize_t count) {
  if (count < 2) return PyErr_Format(PyExc_TypeError, "with_threads needs a limit and a function");
  const nb::object threads = nb::steal(PyObject_CallNoArgs(arguments[0]));
  int most = 0;
  if (!threads.is_valid()) return nullptr;
  const ThreadLimit limit(nb::try_cast(threads, most) ? most : 1);
  return PyObject_Vectorcall(arguments[1], arguments + 2, count - 2, nullptr);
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
  static PyMethodDef with_threads{
      "with_threads", reinterpret_cast<PyCFunction>(reinterpret_cast<void (*)()>(py_with_threads)),
      METH_FASTCALL, nullptr};
  module.attr("with_threads") = nb::steal(PyCFunction_New(&with_threads, nullptr));
  module.def("check_finite", py_check_finite);
  module.def("prefer_huge_pages", py_prefer_huge_pages);
}

}  // namespace hotrow::bindings
