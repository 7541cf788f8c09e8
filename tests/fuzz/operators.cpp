// The operators' arguments, apart from bags. A call agrees with the reference, or changes nothing.
#include "array.h"
#include "hotrow/hotrow.h"
#include "ops/ngram.h"
#include "targets.h"

namespace hotrow::fuzz {
namespace {

DType any_type(Input& input) { return static_cast<DType>(input.below(20)); }

DType summable_type(Input& input) {
  return input.one_in(4) ? input.pick({DType::kInt32, DType::kInt64}) : float_type(input);
}

/// One extent may be long.
Shape any_shape(Input& input, int64_t rank) {
  Shape shape;
  const int64_t free = input.below(std::max<int64_t>(rank, 1));
  for (int d = 0; d < rank; ++d) {
    const int64_t extent = input.extent();
    shape = shape.append(d == free || extent > 1000 ? extent : extent % 6);
  }
  return shape;
}

Shape with_extent(Shape shape, int64_t dim, int64_t extent) {
  shape[static_cast<int>(dim)] = extent;
  return shape;
}

reference::Split split_at(const Shape& shape, int64_t dim) {
  const int at = static_cast<int>(dim < 0 ? dim + shape.rank() : dim);
  return {shape.slice(0, at).size(), shape[at], shape.slice(at + 1, shape.rank()).size()};
}

Values summed(const Shape& shape, int64_t dim, const Array& index, const Array& addends) {
  return reference::index_add<double>(Values(shape.size()), split_at(shape, dim), index.ids(),
                                      addends.values());
}

/// The first `count` of the rows, which rise, and of their values, as a whole matrix.
Values densified(const Shape& shape, const Array& rows, const Array& values, int64_t count) {
  Ids ids = rows.ids();
  ids.resize(count);
  return reference::index_add<double>(Values(shape.size()), split_at(shape, 0), ids,
                                      values.values());
}

bool fuzz_lookup(Input& input) {
  const Shape size{input.extent(), input.extent()};
  const Array table = Array::of_junk(input, any_type(input), size, false);
  const Array ids = Array::of_ids(input, any_shape(input, input.below(3)), size[0]);
  const Array out = Array::of_junk(input, table.dtype(), ids.shape().append(size[1]));
  if (!accepts(input, {&out}, [&] { lookup_table({}, table, ids, out); })) return false;
  if (table.is_vast() || ids.is_vast()) return true;
  require(
      out.bits() == reference::index_select(table.bits(), split_at(table.shape(), 0), ids.ids()),
      "lookup_table copies rows");
  return true;
}

bool fuzz_lookup_grad(Input& input) {
  const Shape size{input.extent(), input.extent()};
  const Array ids = Array::of_ids(input, {input.extent()}, size[0]);
  const int64_t count = ids.shape().rank() == 1 ? ids.dim(0) : 1;
  const Array grad = Array::of_numbers(input, summable_type(input), {count, size[1]});
  GradOptions options;
  if (size[0] > 0 && input.flag()) options.padding_idx = input.integer(-1);
  const Array dense = Array::of_junk(input, grad.dtype(), size);
  const Array rows = Array::of_junk(input, DType::kInt64, {count});
  const Array values = Array::of_junk(input, grad.dtype(), {count, size[1]});
  int64_t kept = 0;
  const bool has_sparse = accepts(input, {&rows, &values}, [&] {
    kept = lookup_table_sparse_grad({}, grad, ids, size[0], rows, values, options);
  });
  if (!accepts(input, {&dense}, [&] { lookup_table_grad({}, grad, ids, dense, options); })) {
    return false;
  }
  if (dense.is_vast() || !are_tame({&grad})) return true;
  Values expected = summed(dense.shape(), 0, ids, grad);
  if (options.padding_idx) {
    const int64_t row = (*options.padding_idx + dense.dim(0)) % dense.dim(0);
    std::fill_n(expected.begin() + (row * dense.dim(1)), dense.dim(1), 0);
  }
  require_close(dense.values(), expected, grad.dtype());
  if (has_sparse && dense.shape() == size) {
    require_close(densified(size, rows, values, kept), expected, grad.dtype());
  }
  return true;
}

bool fuzz_index_select(Input& input) {
  const Shape shape = any_shape(input, 1 + input.below(4));
  const int64_t axis = input.below(shape.rank());
  const int64_t dim = input.integer(input.flag() ? axis : axis - shape.rank());
  const int64_t count = input.extent();
  const Shape listed = input.flag() ? Shape{count} : Shape{count, 1};
  const Array index = Array::of_ids(input, listed, shape[static_cast<int>(axis)]);
  const Shape selected = with_extent(shape, axis, count);
  if (input.flag()) {
    const Array x = Array::of_junk(input, any_type(input), shape, false);
    const Array out = Array::of_junk(input, x.dtype(), selected);
    if (!accepts(input, {&out}, [&] { index_select({}, x, index, dim, out); })) return false;
    require(x.is_vast() || out.bits() == reference::index_select(x.bits(), split_at(x.shape(), dim),
                                                                 index.ids()),
            "index_select copies slices");
    return true;
  }
  const Array target = Array::of_numbers(input, summable_type(input), shape, true);
  const Array source = Array::of_numbers(input, target.dtype(), selected);
  const bool is_tame = are_tame({&target, &source});
  const bool adds = input.flag();
  const Values start = adds ? target.values() : Values(target.values().size());
  const auto call = [&] {
    adds ? index_add({}, target, index, source, dim)
         : index_select_grad({}, source, index, dim, target);
  };
  if (!accepts(input, {&target}, call)) return false;
  if (!is_tame) return true;
  const auto split = split_at(target.shape(), dim);
  require_close(target.values(),
                reference::index_add<double>(start, split, index.ids(), source.values()),
                target.dtype());
  return true;
}

bool fuzz_sparse_rows(Input& input) {
  const Shape size{input.extent(), input.extent()};
  const int64_t count = input.extent();
  const Array rows = Array::of_ids(input, {count}, size[0]);
  const Array values = Array::of_numbers(input, summable_type(input), {count, size[1]});
  const SparseRows sparse{rows, values, input.integer(size[0])};
  const Array merged_rows = Array::of_junk(input, DType::kInt64, {count});
  const Array sums = Array::of_junk(input, values.dtype(), {count, size[1]});
  const Array dense = Array::of_junk(input, values.dtype(), size);
  int64_t distinct = 0;
  const bool has_merged = accepts(input, {&merged_rows, &sums},
                                  [&] { distinct = merge_rows({}, sparse, merged_rows, sums); });
  if (!accepts(input, {&dense}, [&] { to_dense({}, sparse, dense); })) return false;
  if (dense.is_vast() || !are_tame({&values})) return true;
  const Values expected = summed(dense.shape(), 0, rows, values);
  require_close(dense.values(), expected, values.dtype());
  if (has_merged) {
    require_close(densified(dense.shape(), merged_rows, sums, distinct), expected, values.dtype());
  }
  return true;
}

bool fuzz_counter(Input& input) {
  const int64_t rows = input.extent();
  const Array prev_iter = Array::of_numbers(input, DType::kInt64, {rows}, true);
  const Array counter = Array::of_numbers(input, DType::kFloat64, {rows}, true);
  const Array indices = Array::of_ids(input, any_shape(input, input.below(3)), rows);
  const int64_t iteration = input.flag() ? input.any_integer() : input.below(16);
  const double halflife = input.real(static_cast<double>(input.below(8)));
  Ids last = prev_iter.ids();
  Values counts = counter.values();
  const bool is_tame = are_tame({&counter});
  const auto call = [&] { rowwise_counter({}, prev_iter, counter, indices, iteration, halflife); };
  if (!accepts(input, {&prev_iter, &counter}, call)) return false;
  if (!is_tame) return true;
  reference::rowwise_counter(last, counts, indices.ids(), iteration, halflife);
  require(prev_iter.ids() == last, "prev_iter is the latest step");
  require_close(counter.values(), counts, DType::kFloat64);
  return true;
}

bool fuzz_adagrad(Input& input) {
  const Shape size{input.extent(), input.extent()};
  const int64_t count = input.extent();
  const Array table = Array::of_numbers(input, float_type(input), size, true);
  const Array moment = Array::of_numbers(input, DType::kFloat32, {size[0]}, true);
  const Array rows = Array::of_ids(input, {count}, size[0]);
  const Array values = Array::of_numbers(input, float_type(input), {count, size[1]});
  const Array counter = Array::of_numbers(input, DType::kFloat64, {size[0]});
  RowwiseAdagradOptions options{.lr = input.real(0.5),
                                .eps = input.real(1),
                                .weight_decay = input.real(input.flag() ? 1 : 0)};
  if (input.flag()) {
    options.counter = counter;
    options.halflife = input.real(2);
  }
  const SparseRows grad{rows, values, input.integer(size[0])};
  if (moment.dtype() == DType::kFloat32 && !input.is_spoilt()) {
    for (float& each : std::span(moment.view().as<float>(), size[0])) each = std::abs(each);
  }
  Values weights = table.values();
  Values moments = moment.values();
  const auto call = [&] { rowwise_adagrad({}, table, moment, grad, options); };
  if (!accepts(input, {&table, &moment}, call)) return false;
  if (input.is_spoilt() || weights.empty()) return true;
  Values decay;
  for (const double heat : counter.values()) {
    decay.push_back(options.weight_decay * (options.counter && heat > 0 ? 2 / heat : 1));
  }
  reference::rowwise_adagrad(weights, moments, rows.ids(), values.values(), decay, options.lr,
                             options.eps);
  require_close(table.values(), weights, table.dtype());
  require_close(moment.values(), moments, DType::kFloat32);
  return true;
}

bool fuzz_ngram(Input& input) {
  const int64_t width = 1 + input.below(6);
  const Shape shape = input.flag() ? Shape{input.extent(), width} : Shape{input.extent(), 2, width};
  const DType dtype = input.one_in(4) ? static_cast<DType>(1 + input.below(8)) : float_type(input);
  const Array features = Array::of_numbers(input, dtype, shape);
  Ids columns;
  Ids sizes;
  std::vector<Ids> vocabularies(1 + input.below(3));
  for (Ids& vocabulary : vocabularies) {
    columns.push_back(input.integer(input.below(width)));
    vocabulary.resize(input.spoil() ? 0 : 1 + input.below(12));
    for (int64_t& value : vocabulary) {
      value = input.one_in(8) ? input.any_integer() : input.below(9) - 4;
    }
    sizes.push_back(input.integer(std::ssize(vocabulary)));
  }
  Ids flat;
  for (const Ids& own : vocabularies) flat.insert(flat.end(), own.begin(), own.end());
  const Array out = Array::of_junk(input, DType::kInt64, {shape[0]});
  accepts(input, {&out}, [&] { encoder_of_positions(columns, sizes)({}, features, out); });
  accepts(input, {&out}, [&] { NGramEncoder::from_flat(columns, sizes, flat)({}, features, out); });
  const auto call = [&] { ngram_from_categorical({}, features, columns, vocabularies, out); };
  if (!accepts(input, {&out}, call)) return false;
  if (features.is_vast() || features.dtype() < DType::kFloat16) return true;
  const int64_t cells = features.shape().slice(1, features.shape().rank()).size();
  require(out.ids() == reference::ngram(features.values(), cells, columns, vocabularies),
          "an n-gram is the reference's");
  return true;
}

bool fuzz_focus(Input& input) {
  const Shape shape = any_shape(input, 4);
  const Array x = input.flag() ? Array::of_numbers(input, float_type(input), shape)
                               : Array::of_junk(input, float_type(input), shape, false);
  const int64_t axis = 1 + input.below(3);
  const int64_t given_axis = input.integer(axis);
  const Ids indexes =
      Array::of_ids(input, {1 + input.below(3)}, shape[static_cast<int>(axis)]).ids();
  const Array out = Array::of_junk(input, x.dtype(), shape);
  const auto call = [&] { similarity_focus({}, x, given_axis, indexes, out); };
  if (!accepts(input, {&out}, call)) return false;
  const Ids extents(x.shape().begin(), x.shape().end());
  require(x.is_vast() ||
              out.values() == reference::similarity_focus(x.values(), extents, given_axis, indexes),
          "the mask is the reference's");
  return true;
}

}  // namespace

bool operators(Input& input) {
  return input.pick({fuzz_lookup, fuzz_lookup_grad, fuzz_index_select, fuzz_sparse_rows,
                     fuzz_counter, fuzz_adagrad, fuzz_ngram, fuzz_focus})(input);
}

}  // namespace hotrow::fuzz
