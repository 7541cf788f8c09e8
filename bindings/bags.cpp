// Bags and packed rows.
#include "bags.h"

#include <nanobind/stl/string.h>

#include "numpy.h"
#include "ops/bag_batch.h"

namespace hotrow::bindings {

namespace {

std::optional<Array> offsets_of(CallDevice& device, nb::handle given,
                                std::optional<std::int64_t> end) {
  if (given.is_none()) return std::nullopt;
  Array offsets = device.ids("offsets", given);
  const View& view = offsets.view();
  // Anything else is refused later.
  const bool is_sound =
      view.rank() == 1 && (view.dtype() == DType::kInt64 || view.dtype() == DType::kInt32);
  if (!end || !is_sound || device.is_gpu()) return offsets;
  Array closed = device.ids("offsets", new_numpy(DType::kInt64, {view.size() + 1}));
  const Operand wide(host_backend(), view, DType::kInt64);
  *std::ranges::copy(wide.ids(), closed.view().as<std::int64_t>()).out = *end;
  return closed;
}

}  // namespace

BagArrays::BagArrays(CallDevice& device, nb::handle bags, int first, bool lacks_end)
    : ids_(device.ids("ids", bags[first])),
      offsets_(offsets_of(device, bags[first + 1],
                          lacks_end ? std::optional(ids_.view().size()) : std::nullopt)),
      weights_(device.optional_input("weights", bags[first + 2])),
      bags_{ids_, offsets_, weights_} {}

DType float_named(const char* op, const std::string& name) {
  using enum DType;
  for (const DType dtype : {kFloat32, kFloat64, kFloat16, kBFloat16}) {
    if (name == name_of(dtype)) return dtype;
  }
  Checks(op).fail<TypeError>("dtype is ", name,
                             ", but must be float32, float64, float16 or bfloat16");
}

Pooling pooling(const char* op, nb::handle mode) {
  const auto is = [&](const char* name) {
    return PyUnicode_Check(mode.ptr()) && PyUnicode_CompareWithASCIIString(mode.ptr(), name) == 0;
  };
  if (is("sum")) return Pooling::kSum;
  if (is("mean")) return Pooling::kMean;
  if (is("max")) return Pooling::kMax;
  Checks(op).fail("mode is ", shown(mode), ", but must be 'sum', 'mean' or 'max'");
}

BagOptions bag_options(const char* op, nb::handle mode, nb::handle padding_idx) {
  return {pooling(op, mode), optional_integer({op, "padding_idx"}, padding_idx)};
}

Optimizer optimizer_from(const char* op, nb::handle settings) {
  const auto given = [&](const char* name) { return settings.attr("get")(name); };
  Optimizer optimizer{.rule = nb::cast<std::string>(settings["rule"]),
                      .lr = real({op, "lr"}, settings["lr"]),
                      .eps = optional_real({op, "eps"}, given("eps")),
                      .weight_decay = real({op, "weight_decay"}, settings["weight_decay"]),
                      .initial_accumulator_value = optional_real({op, "initial_accumulator_value"},
                                                                 given("initial_accumulator_value"))
                                                       .value_or(0),
                      .halflife = optional_real({op, "halflife"}, given("halflife"))};
  if (const nb::object betas = given("betas"); !betas.is_none()) {
    if (PySequence_Size(betas.ptr()) != 2) {
      take_error();
      Checks(op).fail("betas is ", shown(betas), ", but must be two numbers");
    }
    optimizer.beta1 = real({op, "betas[0]"}, betas[0]);
    optimizer.beta2 = real({op, "betas[1]"}, betas[1]);
  }
  if (const nb::object clip = given("cowclip"); !clip.is_none()) {
    optimizer.cowclip = {real({op, "cowclip.ratio"}, clip["ratio"]),
                         real({op, "cowclip.floor"}, clip["floor"])};
  }
  if (const nb::object own = given("own"); !own.is_none()) {
    for (const auto [name, value] : nb::cast<nb::dict>(own)) {
      const auto text = nb::cast<std::string>(name);
      optimizer.own[text] = PyBool_Check(value.ptr()) ? static_cast<double>(value.is(Py_True))
                                                      : real({op, text.c_str()}, value);
    }
  }
  return optimizer;
}

namespace {

using nb::handle;

nb::object py_embedding_bag(handle table_in, handle bags_in, handle mode, handle padding_idx,
                            handle out) {
  const char* op = "embedding_bag";
  CallDevice device(op);
  const auto table = device.input("table", table_in);
  const BagArrays arrays(device, bags_in);
  const BagOptions options = bag_options(op, mode, padding_idx);
  const std::int64_t width = checked_table(Checks(op), table.view()).width();
  Result result(device, out, table, table.view().dtype(), {bag_count(arrays.bags()), width});
  without_gil([&] {
    embedding_bag(device.context(), table.view(), arrays.bags(), result.view(), options);
  });
  return result.finish();
}

nb::object py_embedding_bag_grad(handle grad_in, handle table_in, handle bags_in, handle mode,
                                 handle padding_idx, handle sparse, handle out) {
  const char* op = "embedding_bag_grad";
  CallDevice device(op);
  const auto grad = device.input("grad", grad_in);
  const auto table = device.input("table", table_in);
  const BagArrays arrays(device, bags_in);
  BagOptions options = bag_options(op, mode, padding_idx);
  const Shape shape = checked_table(Checks(op), table.view()).view.shape();
  if (wants_sparse(op, sparse, out)) {
    const std::int64_t most = std::min(arrays.ids().view().size(), shape[0]);
    Result rows(device, table, DType::kInt64, {most});
    Result values(device, table, table.view().dtype(), {most, shape[1]});
    const std::int64_t count = without_gil([&] {
      return embedding_bag_sparse_grad(device.context(), grad, table, arrays.bags(), rows.view(),
                                       values.view(), options);
    });
    return nb::make_tuple(rows.finish(count), values.finish(count), shape[0]);
  }
  Result result = Result::sparse(device, out, table, table.view().dtype(), shape);
  options.out_is_zero = result.is_zero();
  without_gil([&] {
    embedding_bag_grad(device.context(), grad, table, arrays.bags(), result.view(), options);
  });
  return result.finish();
}

nb::object py_embedding_bag_weights_grad(handle grad_in, handle table_in, handle bags_in,
                                         handle padding_idx) {
  const char* op = "embedding_bag_weights_grad";
  CallDevice device(op);
  const auto grad = device.input("grad", grad_in);
  const auto table = device.input("table", table_in);
  const BagArrays arrays(device, bags_in);
  const BagOptions options{.padding_idx = optional_integer({op, "padding_idx"}, padding_idx)};
  Result result(device, table, table.view().dtype(), arrays.ids().view().shape());
  without_gil([&] {
    embedding_bag_weights_grad(device.context(), grad, table, arrays.bags(), result.view(),
                               options);
  });
  return result.finish();
}

struct Packed {
  Packed(CallDevice& device, handle packed, handle bits)
      : array(device.input("packed", packed)),
        table{array, integer({device.op(), "bits"}, bits)},
        width(checked_table(Checks(device.op()), table).width()) {}

  Array array;
  QuantizedTable table;
  std::int64_t width;
};

nb::object py_quantized_shape(handle packed_in, handle bits) {
  const char* op = "QuantizedTable";
  CallDevice device(op);
  const Packed packed(device, packed_in, bits);
  return nb::make_tuple(packed.table.packed.dim(0), packed.width);
}

nb::object py_quantized_bag(handle packed_in, handle bits, handle bags_in, handle mode,
                            handle padding_idx, handle out) {
  const char* op = "embedding_bag";
  CallDevice device(op);
  const Packed packed(device, packed_in, bits);
  const BagArrays arrays(device, bags_in);
  const BagOptions options = bag_options(op, mode, padding_idx);
  Result result(device, out, packed.array, DType::kFloat32,
                {bag_count(arrays.bags()), packed.width});
  without_gil([&] {
    embedding_bag(device.context(), packed.table, arrays.bags(), result.view(), options);
  });
  return result.finish();
}

nb::object py_quantized_lookup(handle packed_in, handle bits, handle ids_in, handle out) {
  CallDevice device("lookup_table");
  const Packed packed(device, packed_in, bits);
  const auto ids = device.ids("ids", ids_in);
  Result result(device, out, packed.array, DType::kFloat32,
                ids.view().shape().append(packed.width));
  without_gil([&] { lookup_table(device.context(), packed.table, ids, result.view()); });
  return result.finish();
}

nb::object py_quantize_rows(handle table_in, handle bits_in) {
  const char* op = "quantize_rows";
  CallDevice device(op);
  const auto table = device.input("table", table_in);
  const std::int64_t bits = integer({op, "bits"}, bits_in);
  Result result(device, table, DType::kUInt8, quantize_rows_shape(table, bits));
  without_gil([&] { quantize_rows(device.context(), table, bits, result.view()); });
  return result.finish();
}

nb::object py_dequantize_rows(handle packed_in, handle bits) {
  CallDevice device("dequantize_rows");
  const Packed packed(device, packed_in, bits);
  Result result(device, packed.array, DType::kFloat32, dequantize_rows_shape(packed.table));
  without_gil([&] { dequantize_rows(device.context(), packed.table, result.view()); });
  return result.finish();
}

}  // namespace

void bind_bags(nb::module_& module) {
  define(module, "embedding_bag", py_embedding_bag);
  define(module, "embedding_bag_grad", py_embedding_bag_grad);
  define(module, "embedding_bag_weights_grad", py_embedding_bag_weights_grad);
  define(module, "quantized_shape", py_quantized_shape);
  define(module, "quantized_bag", py_quantized_bag);
  define(module, "quantized_lookup", py_quantized_lookup);
  define(module, "quantize_rows", py_quantize_rows);
  define(module, "dequantize_rows", py_dequantize_rows);
}

}  // namespace hotrow::bindings
