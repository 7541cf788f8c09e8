// The operators. Arguments arrive as handles, all positional: hotrow's Python functions hold the
// signatures, and a wrong type gets our message instead of a failed overload.
#include <nanobind/stl/vector.h>

#include "numpy.h"
#include "result.h"

namespace hotrow::bindings {
namespace {

using nb::handle;

nb::object py_lookup_table(handle table_in, handle ids_in, handle out) {
  if (nb::object few = look_up_few(table_in, ids_in, out); few.is_valid()) return few;
  CallDevice device("lookup_table");
  const auto table = device.input("table", table_in);
  const auto ids = device.ids("ids", ids_in);
  Result result(device, out, table, table.view().dtype(), lookup_table_shape(table, ids));
  without_gil([&] { lookup_table(device.context(), table, ids, result.view()); });
  return result.finish();
}

nb::object py_lookup_table_grad(handle grad_in, handle ids_in, handle rows_in, handle sparse,
                                handle padding_idx, handle out) {
  const char* op = "lookup_table_grad";
  CallDevice device(op);
  const auto grad = device.input("grad", grad_in);
  const auto ids = device.ids("ids", ids_in);
  const Shape shape = lookup_table_grad_shape(grad, ids, integer({op, "rows"}, rows_in));
  GradOptions options{.padding_idx = optional_integer({op, "padding_idx"}, padding_idx)};
  if (wants_sparse(op, sparse, out)) {
    Result rows(device, grad, DType::kInt64, {ids.view().size()});
    Result values(device, grad, grad.view().dtype(), {ids.view().size(), shape[1]});
    const std::int64_t count = without_gil([&] {
      return lookup_table_sparse_grad(device.context(), grad, ids, shape[0], rows.view(),
                                      values.view(), options);
    });
    return nb::make_tuple(rows.finish(count), values.finish(count), shape[0]);
  }
  Result result = Result::sparse(device, out, grad, grad.view().dtype(), shape);
  options.out_is_zero = result.is_zero();
  without_gil([&] { lookup_table_grad(device.context(), grad, ids, result.view(), options); });
  return result.finish();
}

nb::object py_merge_rows(handle rows_in, handle values_in, handle height) {
  const char* op = "SparseRows";
  CallDevice device(op);
  const auto values = device.input("values", values_in);
  const auto rows = device.ids("rows", rows_in);
  const SparseRows sparse{rows, values, integer({op, "height"}, height)};
  Result merged_rows(device, values, DType::kInt64, rows.view().shape());
  Result merged_values(device, values, values.view().dtype(), values.view().shape());
  const std::int64_t count = without_gil([&] {
    return merge_rows(device.context(), sparse, merged_rows.view(), merged_values.view());
  });
  return nb::make_tuple(merged_rows.finish(count), merged_values.finish(count));
}

nb::object py_to_dense(handle rows_in, handle values_in, handle height) {
  const char* op = "SparseRows";
  CallDevice device(op);
  const auto values = device.input("values", values_in);
  const auto rows = device.ids("rows", rows_in);
  const SparseRows sparse{rows, values, integer({op, "height"}, height)};
  Result result =
      Result::sparse(device, nb::none(), values, values.view().dtype(), to_dense_shape(sparse));
  without_gil([&] { to_dense(device.context(), sparse, result.view(), result.is_zero()); });
  return result.finish();
}

nb::object py_index_select(handle x_in, handle index_in, handle dim_in, handle out) {
  const char* op = "index_select";
  CallDevice device(op);
  const auto x = device.input("x", x_in);
  const auto index = device.ids("index", index_in);
  const std::int64_t dim = integer({op, "dim"}, dim_in);
  Result result(device, out, x, x.view().dtype(), index_select_shape(x, index, dim));
  without_gil([&] { index_select(device.context(), x, index, dim, result.view()); });
  return result.finish();
}

nb::object py_index_select_grad(handle grad_in, handle index_in, handle size, handle dim_in,
                                handle out) {
  const char* op = "index_select_grad";
  CallDevice device(op);
  const auto grad = device.input("grad", grad_in);
  const auto index = device.ids("index", index_in);
  const std::int64_t dim = integer({op, "dim"}, dim_in);
  Result result = Result::sparse(device, out, grad, grad.view().dtype(),
                                 index_select_grad_shape(grad, integer({op, "size"}, size), dim));
  without_gil([&] {
    index_select_grad(device.context(), grad, index, dim, result.view(), result.is_zero());
  });
  return result.finish();
}

void py_index_add(handle target_in, handle index_in, handle source_in, handle dim_in) {
  const char* op = "index_add";
  CallDevice device(op);
  const auto target = device.output("target", target_in);
  const auto index = device.ids("index", index_in);
  const auto source = device.input("source", source_in);
  const std::int64_t dim = integer({op, "dim"}, dim_in);
  without_gil([&] { index_add(device.context(), target.view(), index, source, dim); });
}

void py_rowwise_counter(handle prev_iter_in, handle counter_in, handle indices_in,
                        handle iteration_in, handle halflife_in) {
  const char* op = "rowwise_counter";
  CallDevice device(op);
  const auto prev_iter = device.output("prev_iter", prev_iter_in);
  const auto counter = device.output("counter", counter_in);
  const auto indices = device.ids("indices", indices_in);
  const std::int64_t iteration = integer({op, "iteration"}, iteration_in);
  const double halflife = real({op, "halflife"}, halflife_in);
  without_gil([&] {
    rowwise_counter(device.context(), prev_iter.view(), counter.view(), indices, iteration,
                    halflife);
  });
}

nb::object py_similarity_focus(handle x_in, handle axis_in, handle indexes_in) {
  const char* op = "similarity_focus";
  CallDevice device(op);
  const auto x = device.input("x", x_in);
  const std::int64_t axis = integer({op, "axis"}, axis_in);
  const auto indexes = integers({op, "indexes"}, indexes_in);
  Result result(device, x, x.view().dtype(), x.view().shape());
  without_gil([&] { similarity_focus(device.context(), x, axis, indexes, result.view()); });
  return result.finish();
}

void py_rowwise_adagrad(handle table_in, handle moment_in, handle rows_in, handle values_in,
                        handle height, const nb::dict& settings) {
  const char* op = "rowwise_adagrad";
  CallDevice device(op);
  const auto table = device.output("table", table_in);
  const auto moment = device.output("moment", moment_in);
  const auto rows = device.ids("rows", rows_in);
  const auto values = device.input("values", values_in);
  const auto counter = device.optional_input("counter", settings["counter"]);
  const SparseRows grad{rows, values, integer({op, "height"}, height)};
  const RowwiseAdagradOptions options{
      .lr = real({op, "lr"}, settings["lr"]),
      .eps = real({op, "eps"}, settings["eps"]),
      .weight_decay = real({op, "weight_decay"}, settings["weight_decay"]),
      .counter = counter,
      .halflife = optional_real({op, "halflife"}, settings["halflife"]),
      .seed = static_cast<std::uint64_t>(integer({op, "seed"}, settings["seed"]))};
  without_gil(
      [&] { rowwise_adagrad(device.context(), table.view(), moment.view(), grad, options); });
}

/// An encoder, and the arguments of `from_flat` that build it again when it is unpickled.
struct FlatEncoder {
  NGramEncoder encoder;
  std::vector<std::int64_t> columns;
  std::vector<std::int64_t> limits;
  std::vector<std::int64_t> values;
};

FlatEncoder py_ngram_encoder(handle columns_in, handle vocabularies_in) {
  const char* op = "ngram_from_categorical";
  const auto columns = integers({op, "columns"}, columns_in);
  const nb::object listed = nb::steal(PySequence_Tuple(vocabularies_in.ptr()));
  if (!listed.is_valid()) {
    take_error();
    throw TypeError(Name{op, "vocabularies"}.str() + " is " + shown(vocabularies_in) +
                    ", but must be a list of lists of integers");
  }
  std::vector<std::vector<std::int64_t>> vocabularies;
  for (const handle vocabulary : listed) {
    const std::string name = "vocabularies[" + std::to_string(vocabularies.size()) + "]";
    vocabularies.push_back(integers({op, name.c_str()}, vocabulary));
  }
  return without_gil([&] {
    FlatEncoder flat{NGramEncoder(columns, vocabularies), columns, {}, {}};
    for (const auto& vocabulary : vocabularies) {
      flat.limits.push_back(std::ssize(vocabulary));
      flat.values.insert(flat.values.end(), vocabulary.begin(), vocabulary.end());
    }
    return flat;
  });
}

FlatEncoder py_ngram_encoder_from_flat(handle col_ids, handle limits_in, handle vals) {
  const char* op = "NGramEncoder.from_flat";
  const auto columns = integers({op, "col_ids"}, col_ids);
  const auto limits = integers({op, "categorical_limits"}, limits_in);
  const auto values = integers({op, "vals"}, vals);
  return without_gil([&] {
    return FlatEncoder{NGramEncoder::from_flat(columns, limits, values), columns, limits, values};
  });
}

nb::object py_encode_ngrams(const FlatEncoder& flat, handle features_in) {
  CallDevice device("ngram_from_categorical");
  const auto features = device.input("features", features_in);
  const View& view = features.view();
  Result result(device, features, DType::kInt64, {view.rank() > 0 ? view.dim(0) : 0});
  without_gil([&] { flat.encoder(device.context(), features, result.view()); });
  return result.finish();
}

void py_set_num_threads(handle count) {
  set_num_threads(integer({"set_num_threads", "count"}, count));
}

nb::object py_empty(handle shape, handle dtype) {
  return empty_numpy(Shape(integers({"empty", "shape"}, shape)), dtype);
}

}  // namespace

void bind_operators(nb::module_& module) {
  define(module, "lookup_table", py_lookup_table);
  define(module, "lookup_table_grad", py_lookup_table_grad);
  define(module, "merge_rows", py_merge_rows);
  define(module, "to_dense", py_to_dense);
  define(module, "index_select", py_index_select);
  define(module, "index_select_grad", py_index_select_grad);
  define(module, "index_add", py_index_add);
  define(module, "rowwise_counter", py_rowwise_counter);
  define(module, "similarity_focus", py_similarity_focus);
  define(module, "rowwise_adagrad", py_rowwise_adagrad);
  nb::class_<FlatEncoder>(module, "NGramEncoder")
      .def_prop_ro("size", [](const FlatEncoder& flat) { return flat.encoder.size(); })
      .def("flat_arguments", [](const FlatEncoder& flat) {
        return nb::make_tuple(flat.columns, flat.limits, flat.values);
      });
  define(module, "ngram_encoder", py_ngram_encoder);
  define(module, "ngram_encoder_from_flat", py_ngram_encoder_from_flat);
  define(module, "encode_ngrams", py_encode_ngrams);
  define(module, "set_num_threads", py_set_num_threads);
  define(module, "empty", py_empty);
}

}  // namespace hotrow::bindings
