// Bags, their gradients, and rows of 8 and 4 bits, whose bytes may be anything.
#include "bag_arrays.h"
#include "hotrow/hotrow.h"
#include "targets.h"

namespace hotrow::fuzz {
namespace {

BagOptions any_bag_options(Input& input, int64_t rows) {
  BagOptions options{.mode = any_mode(input)};
  if (rows > 0 && input.one_in(4)) options.padding_idx = input.integer(input.flag() ? 0 : -1);
  return options;
}

int64_t padding_row(const BagOptions& options, int64_t rows) {
  return options.padding_idx ? (*options.padding_idx + rows) % rows : -1;
}

bool fuzz_floats(Input& input) {
  const Shape size{input.extent(), input.extent()};
  const int64_t count = input.extent();
  const Array table = Array::of_numbers(input, float_type(input), size);
  const BagOptions options = any_bag_options(input, size[0]);
  const BagArrays arrays(input, count, size[0], options.mode);
  const Bags bags = arrays.views();
  const Array grad = Array::of_numbers(input, float_type(input), {count, size[1]});
  const DType dtype = table.dtype();
  const auto pooled = [&](int64_t bag_rows) {
    const Values gradients = grad.shape() == Shape{bag_rows, table.dim(1)}
                                 ? grad.values()
                                 : Values(bag_rows * table.dim(1));
    return reference::embedding_bag(table.values(), table.dim(1),
                                    arrays.plain(padding_row(options, table.dim(0))), gradients);
  };
  const auto check = [&](const Array& out, Values reference::Pooled::* part, const auto& call) {
    if (!accepts(input, {&out}, call)) return false;
    if (arrays.is_tame() && are_tame({&table, &grad})) {
      require_close(out.values(), pooled(bag_count(bags)).*part, dtype);
    }
    return true;
  };

  const int64_t part = input.below(4);
  if (part == 0) {
    const Array out = Array::of_junk(input, dtype, {count, size[1]});
    return check(out, &reference::Pooled::out,
                 [&] { embedding_bag({}, table, bags, out, options); });
  }
  if (part == 1) {
    const Array out = Array::of_junk(input, dtype, size);
    return check(out, &reference::Pooled::table_grad,
                 [&] { embedding_bag_grad({}, grad, table, bags, out, options); });
  }
  if (part == 2) {
    if (options.mode != Pooling::kSum) input.spoil(1);
    const Array out = Array::of_junk(input, dtype, arrays.ids().shape());
    return check(out, &reference::Pooled::weights_grad,
                 [&] { embedding_bag_weights_grad({}, grad, table, bags, out, options); });
  }
  const int64_t most = std::min(std::ssize(arrays.ids().ids()), size[0]);
  const Array rows = Array::of_junk(input, DType::kInt64, {most});
  const Array sums = Array::of_junk(input, dtype, {most, size[1]});
  int64_t kept = 0;
  const auto call = [&] {
    kept = embedding_bag_sparse_grad({}, grad, table, bags, rows, sums, options);
  };
  if (!accepts(input, {&rows, &sums}, call)) return false;
  if (!arrays.is_tame() || !are_tame({&table, &grad})) return true;
  Ids listed = rows.ids();
  listed.resize(kept);
  const Values expected = pooled(bag_count(bags)).table_grad;
  require_close(
      reference::index_add<double>(Values(expected.size()), {1, table.dim(0), table.dim(1)}, listed,
                                   sums.values()),
      expected, dtype);
  return true;
}

int64_t trailer_of(int64_t bits) { return bits == 8 ? 8 : 4; }

/// From the format's description. `step` receives each number's scale.
Values unpacked(const Array& packed, int64_t bits, Values& step) {
  const Ids bytes = packed.bits();
  const int64_t codes = packed.dim(1) - trailer_of(bits);
  const int64_t half = trailer_of(bits) / 2;
  const auto number = [&](int64_t at) {
    std::uint64_t all = 0;
    for (int64_t i = half - 1; i >= 0; --i) all = (all << 8) | bytes[at + i];
    return test::decode(all, bits == 8 ? DType::kFloat32 : DType::kFloat16);
  };
  Values values;
  for (int64_t row = 0; row < std::ssize(bytes); row += packed.dim(1)) {
    for (int64_t j = 0; j < codes * 8 / bits; ++j) {
      const int64_t code = (bytes[row + (j * bits / 8)] >> (j * bits % 8)) % (1 << bits);
      step.push_back(number(row + codes));
      values.push_back((static_cast<double>(code) * step.back()) + number(row + codes + half));
    }
  }
  return values;
}

bool fuzz_packing(Input& input) {
  const int64_t bits = input.pick({8, 4});
  const Shape size{input.extent(), input.extent() / 2 * 2};
  const Array table = Array::of_numbers(input, float_type(input), size);
  const int64_t bytes = std::min(size[1] / (8 / bits), INT64_MAX - 8) + trailer_of(bits);
  const Array packed = Array::of_junk(input, DType::kUInt8, {size[0], bytes});
  const int64_t given_bits = input.integer(bits);
  if (!accepts(input, {&packed}, [&] { quantize_rows({}, table, given_bits, packed); })) {
    return false;
  }
  if (table.is_vast()) return true;
  Values step;
  const Values stored = unpacked(packed, given_bits, step);
  const Values values = table.values();
  const bool is_tame = are_tame({&table});
  for (std::size_t i = 0; i < values.size(); ++i) {
    require(std::isfinite(stored[i]), "a packed number is finite");
    require(!is_tame || std::abs(stored[i] - values[i]) <= (0.51 * std::abs(step[i])) + 1e-3,
            "a packed number is within half a step");
  }
  return true;
}

bool fuzz_packed_bytes(Input& input) {
  const int64_t bits = input.pick({8, 4});
  const int64_t rows = input.extent();
  const int64_t codes = input.extent() / 2;
  const int64_t width = codes * (8 / bits);
  const Array packed =
      Array::of_junk(input, DType::kUInt8, {rows, codes + trailer_of(bits)}, false);
  const QuantizedTable table{packed, input.integer(bits)};
  const int64_t count = input.extent();
  const BagOptions options = any_bag_options(input, rows);
  const BagArrays arrays(input, count, rows, options.mode);
  const Array& ids = arrays.ids();
  const Array pooled = Array::of_junk(input, DType::kFloat32, {count, width});
  const Array some = Array::of_junk(input, DType::kFloat32, ids.shape().append(width));
  const Array all = Array::of_junk(input, DType::kFloat32, {rows, width});
  accepts(input, {&pooled}, [&] { embedding_bag({}, table, arrays.views(), pooled, options); });
  const bool has_some = accepts(input, {&some}, [&] { lookup_table({}, table, ids, some); });
  if (!accepts(input, {&all}, [&] { dequantize_rows({}, table, all); })) return false;
  if (packed.is_vast()) return true;
  Values step;
  const Values expected = unpacked(packed, table.bits, step);
  const Values actual = all.values();
  for (std::size_t i = 0; i < actual.size(); ++i) {
    const double size = std::abs(expected[i]) + (256 * std::abs(step[i]));
    require(!(size < 1e38) || std::abs(actual[i] - expected[i]) <= (1e-6 * size) + 1e-40,
            "a packed number is code * scale + bias");
  }
  const auto same = [](double a, double b) { return a == b || (std::isnan(a) && std::isnan(b)); };
  require(!has_some ||
              std::ranges::equal(
                  some.values(),
                  reference::index_select(actual, {1, all.dim(0), all.dim(1)}, ids.ids()), same),
          "a lookup unpacks the same numbers");
  return true;
}

}  // namespace

bool bags(Input& input) {
  return input.pick({fuzz_floats, fuzz_packing, fuzz_packed_bytes, fuzz_floats})(input);
}

}  // namespace hotrow::fuzz
