// Rows and gradients of tables that the caller owns: for mapped tables and PyTorch's layers.
#include <nanobind/stl/vector.h>

#include <deque>

#include "call.h"
#include "dlpack.h"
#include "numpy.h"
#include "runtime/parallel.h"
#include "tables/caller_tables.h"
#include "tables/mapped_rows.h"

namespace hotrow::bindings {
namespace {

using nb::handle;

/// A call that reads its tables. They come first, so that lists follow them to their device.
struct Reading {
  Reading(handle call_in, handle tables_in)
      : device(op_of(call_in)),
        held(read_tables(tables_in)),
        call(device, call_in, held.size(), arena) {
    for (std::size_t t = 0; t < held.size(); ++t) {
      call.add_table(held[t].view(), GivenTable(tables_in[t]));
    }
    shape = pooled_shape(call.check, tables, call.features, call.arrays.bags());
  }

  std::pmr::vector<Array> read_tables(handle tables_in) {
    std::pmr::vector<Array> all(arena.get());
    all.reserve(nb::len(tables_in));
    for (const handle table : tables_in)
      all.push_back(device.input("table", GivenTable(table).weights));
    return all;
  }

  [[nodiscard]] DType dtype(bool wide) const {
    return wide ? sum_type(tables.front().view.dtype()) : tables.front().view.dtype();
  }

  operator BagCall() const {
    return {call.check, device.context(), tables, call.features, call.arrays.bags(), call.options};
  }

  Arena arena;
  CallDevice device;
  std::pmr::vector<Array> held;
  Call call;
  const std::pmr::vector<BagTable>& tables = call.tables;
  Shape shape;
};

/// The result is of the kind of the ids; if `wide`, of the type of sums.
nb::object py_pool_tables(handle call, handle tables, bool wide, handle out) {
  Reading reading(call, tables);
  Result result(reading.device, out, reading.call.arrays.ids(), reading.dtype(wide), reading.shape);
  without_gil([&] { pool_tables(reading, reading.dtype(wide), result.view()); });
  return result.finish();
}

void py_announce_rows(handle call, handle tables, handle bitmaps) {
  Reading reading(call, tables);
  if (reading.device.is_gpu()) return;
  std::vector<Array> held;
  std::vector<View> announced;
  announced.reserve(reading.held.size());
  for (std::size_t t = 0; t < reading.held.size(); ++t) {
    announced.push_back(held.emplace_back(reading.device.output("bitmap", bitmaps[t])).view());
  }
  without_gil([&] { announce_rows(reading, announced); });
}

std::int64_t py_page_bitmap_bytes(handle table) {
  return page_bitmap_bytes(Array::input({"Tables", "table"}, table));
}

/// A copy for the backward pass, since a version check misses writes through NumPy.
nb::object copy_of(const CallDevice& device, const Array& ids) {
  if (device.is_gpu()) return ids.source().attr("clone")();
  const Array copy =
      Array::input({device.op(), "ids"}, new_numpy(ids.view().dtype(), ids.view().shape()));
  host_backend().copy(ids, copy.view());
  return nb::borrow(copy.source());
}

/// The call, of its own class, with these arrays and no weights.
nb::object with_arrays(handle call, handle ids, handle offsets, bool looks_up) {
  PyTypeObject* type = Py_TYPE(call.ptr());
  std::array<handle, CallField::kLacksEnd + 1> fields;
  for (std::size_t i = 0; i < fields.size(); ++i) fields.at(i) = call[i].ptr();
  fields[CallField::kIds] = ids;
  fields[CallField::kOffsets] = offsets;
  fields[CallField::kWeights] = Py_None;
  fields[CallField::kIsLookup] = looks_up ? Py_True : Py_False;
  fields[CallField::kLacksEnd] = Py_False;
  nb::object copy = nb::steal(type->tp_alloc(type, std::ssize(fields)));
  if (!copy.is_valid()) throw nb::python_error();
  for (std::size_t i = 0; i < fields.size(); ++i) {
    PyTuple_SET_ITEM(copy.ptr(), i, fields.at(i).inc_ref().ptr());
  }
  return copy;
}

/// Whether each of torch's bags holds one id, and so is a look-up, which costs less to set up.
bool is_lookup(CallDevice& device, handle call, const ConstView& table, const ConstView& ids) {
  const bool is_plain = call[CallField::kWeights].is_none() && call[CallField::kPadding].is_none();
  const bool has_floats = table.dtype() == DType::kFloat32 || table.dtype() == DType::kFloat64;
  if (!is_plain || !has_floats || device.is_gpu() || table.rank() != 2) return false;
  static_cast<void>(pooling(op_of(call), call[CallField::kMode]));
  return are_bags_of_one(ids, device.ids("offsets", call[CallField::kOffsets]));
}

bool py_are_bags_of_one(handle ids, handle offsets) {
  CallDevice device("EmbeddingBag");
  const auto own = device.ids("ids", ids);
  return !device.is_gpu() && are_bags_of_one(own, device.ids("offsets", offsets));
}

/// None for bags that must be pooled.
nb::object look_up(handle call, handle given, bool keeps) {
  const bool are_bags = !is_set(call, CallField::kIsLookup);
  CallDevice device(are_bags ? op_of(call) : "lookup_table");
  const GivenTable own(given);
  const auto table = device.input("table", own.weights);
  const auto ids = device.ids("ids", call[CallField::kIds]);
  if (are_bags && !is_lookup(device, call, table, ids)) return nb::none();
  Result result(device, table, table.view().dtype(), lookup_table_shape(table, ids));
  without_gil([&] {
    look_up_current(Checks(device.op()), device.context(),
                    {.view = table, .stale = own.stale(), .stamped = own.stamped()}, ids,
                    result.view());
  });
  if (!keeps) return result.finish();
  return nb::make_tuple(result.finish(), with_arrays(call, copy_of(device, ids), Py_None, true));
}

/// A layer's result, of the kind of its tables. If it `keeps`, also the call for the backward pass.
nb::object py_read_rows(const nb::tuple& call, handle tables, bool keeps) {
  if (is_set(call, CallField::kIsLookup)) return look_up(call, tables[0], keeps);
  try {
    const bool may_be_lookup = is_set(call, CallField::kLacksEnd);
    nb::object rows = may_be_lookup ? look_up(call, tables[0], keeps) : nb::none();
    if (!rows.is_none()) return rows;
  } catch (const IndexError&) {  // NOLINT(bugprone-empty-catch): the bags have their own words
  }
  Reading reading(call, tables);
  Result result(reading.device, reading.held.front(), reading.dtype(false), reading.shape);
  without_gil([&] { pool_tables(reading, reading.dtype(false), result.view()); });
  if (!keeps) return result.finish();
  const BagArrays& arrays = reading.call.arrays;
  nb::object offsets = nb::none();
  if (const auto& own = arrays.offsets()) {
    offsets = is_set(call, CallField::kLacksEnd) ? nb::borrow(own->source())
                                                 : copy_of(reading.device, *own);
  }
  return nb::make_tuple(result.finish(),
                        with_arrays(call, copy_of(reading.device, arrays.ids()), offsets, false));
}

/// The distinct rows of one table's gradient and their sums. With `counted`, their counts too;
/// without, the rows are shaped as a sparse tensor's indices.
class MergedResult {
 public:
  MergedResult() {}  // NOLINT(*-use-equals-default): a vector would else clear its kilobytes

  Merged make(CallDevice& device, const Array& like, DType dtype, bool counted, std::int64_t size,
              std::int64_t width) {
    // If a GPU's allocator fails, the arrays that it did give are dropped here.
    std::optional<HeldGil> held;
    if (device.is_gpu()) held.emplace();
    const Shape listed = counted ? Shape{size} : Shape{1, size};
    Merged out{rows_.emplace(device, like, DType::kInt64, listed).view().as<std::int64_t>(),
               values_.emplace(device, like, dtype, Shape{size, width}).view().data(), dtype};
    if (counted)
      out.counts = counts_.emplace(device, like, DType::kFloat64, listed).view().as<double>();
    return out;
  }

  nb::object finish() {
    if (!rows_ || !values_) return nb::none();
    if (!counts_) return nb::make_tuple(rows_->finish(), values_->finish());
    return nb::make_tuple(rows_->finish(), values_->finish(), counts_->finish());
  }

 private:
  std::optional<Result> rows_;
  std::optional<Result> values_;
  std::optional<Result> counts_;
};

nb::object merge_lookup(handle call, handle table_in, handle grad_in, bool wide, bool counted) {
  CallDevice device(op_of(call));
  const Checks check(device.op());
  const auto table = device.input("table", GivenTable(table_in).weights);
  const auto grad = device.input("grad", grad_in);
  const auto ids = device.ids("ids", call[CallField::kIds]);
  const auto padding = optional_integer({device.op(), "padding_idx"}, call[CallField::kPadding]);
  const DType dtype = wide ? sum_type(table.view().dtype()) : table.view().dtype();
  MergedResult result;
  const auto make = [&](std::size_t, std::int64_t size) {
    return result.make(device, grad, dtype, counted, size, grad.view().dim(grad.view().rank() - 1));
  };
  without_gil([&] {
    merged_lookup_gradient(check, device.context(), table, ids, grad, padding, std::cref(make));
  });
  return result.finish();
}

/// A `MergedResult` for each table whose number is `wanted`.
nb::list py_tables_grad(handle call, handle tables, handle grad_in,
                        const std::vector<std::size_t>& wanted, bool wide, bool counted) {
  nb::list all;
  if (is_set(call, CallField::kIsLookup)) {
    if (!wanted.empty()) all.append(merge_lookup(call, tables[0], grad_in, wide, counted));
    return all;
  }
  Reading reading(call, tables);
  const auto grad = reading.device.input("grad", grad_in);
  std::pmr::vector<MergedResult> results(wanted.size(), reading.arena.get());
  const auto make = [&](std::size_t k, std::int64_t size) {
    return results[k].make(reading.device, grad, reading.dtype(wide), counted, size,
                           reading.tables[wanted[k]].width());
  };
  without_gil([&] { merged_gradients(reading, grad, wanted, std::cref(make)); });
  for (MergedResult& result : results) all.append(result.finish());
  return all;
}

nb::list py_tables_dense_grad(handle call, handle tables, handle grad_in,
                              const std::vector<std::size_t>& wanted) {
  Reading reading(call, tables);
  const auto grad = reading.device.input("grad", grad_in);
  std::deque<Result> results;
  std::vector<DenseGradient> outs;
  for (const std::size_t t : wanted) {
    results.push_back(Result::sparse(reading.device, nb::none(), grad, reading.dtype(false),
                                     reading.tables.at(t).view.shape()));
    outs.push_back({t, results.back().view(), results.back().is_zero()});
  }
  without_gil([&] { dense_gradients(reading, grad, outs); });
  nb::list all;
  for (Result& result : results) all.append(result.finish());
  return all;
}

nb::object py_tables_weights_grad(handle call, handle tables, handle grad_in) {
  Reading reading(call, tables);
  const auto grad = reading.device.input("grad", grad_in);
  Result result(reading.device, grad, reading.dtype(false),
                reading.call.arrays.ids().view().shape());
  without_gil([&] { weights_gradient(reading, grad, result.view()); });
  return result.finish();
}

/// Makes a `LayerCall`, with no more threads than `limit()`. Its arguments are the limit, the
/// function and the function's own, which are passed on as they lie: a layer makes such a call
/// every time.
PyObject* py_with_threads(PyObject* /*module*/, PyObject* const* arguments, Py_ssize_t count) {
  if (count < 2) return PyErr_Format(PyExc_TypeError, "with_threads needs a limit and a function");
  const nb::object threads = nb::steal(PyObject_CallNoArgs(arguments[0]));
  int most = 0;
  if (!threads.is_valid()) return nullptr;
  const ThreadLimit limit(nb::try_cast(threads, most) ? most : 1);
  const LayerCall from_layer;
  return PyObject_Vectorcall(arguments[1], arguments + 2, count - 2, nullptr);
}

void py_check_finite(const char* op, const char* name, handle values_in) {
  CallDevice device(op);
  const auto values = device.input(name, values_in);
  without_gil([&] { check_finite(Checks(op), device.context(), {name, values}); });
}

void py_prefer_huge_pages(handle array_in) {
  const auto array = Array::input({"hotrow", "the table"}, array_in);
  const View& view = array.view();
  if (!view.is_contiguous()) return;
  without_gil([&] { prefer_huge_pages(view.data(), view.size() * size_of(view.dtype())); });
}

}  // namespace

void bind_layers(nb::module_& module) {
  define(module, "announce_rows", py_announce_rows);
  define(module, "page_bitmap_bytes", py_page_bitmap_bytes);
  define(module, "pool_tables", py_pool_tables);
  module.def("are_bags_of_one", py_are_bags_of_one);
  module.def("read_rows", py_read_rows);
  module.def("tables_grad", py_tables_grad);
  module.def("tables_dense_grad", py_tables_dense_grad);
  module.def("tables_weights_grad", py_tables_weights_grad);
  static PyMethodDef with_threads{
      "with_threads", reinterpret_cast<PyCFunction>(reinterpret_cast<void (*)()>(py_with_threads)),
      METH_FASTCALL, nullptr};
  module.attr("with_threads") = nb::steal(PyCFunction_New(&with_threads, nullptr));
  module.def("check_finite", py_check_finite);
  module.def("prefer_huge_pages", py_prefer_huge_pages);
}

}  // namespace hotrow::bindings
