// Bags, their gradients, and quantised rows.
#include <cstring>
#include <set>

#include "bag_support.h"

namespace hotrow::test {
namespace {

// Returns the bits of each result.
std::vector<Bytes> check_bags(DType dtype, const Way& way, int64_t rows, int64_t width,
                              int64_t count, int64_t longest) {
  SCOPED_TRACE(describe(dtype, {rows, width}) + " " + way.name);
  Random random(width + longest);
  const RandomBags bags(random, way, count, rows, longest);
  const int64_t padding = random.below(2) - 1;
  const BagOptions options{.mode = way.mode,
                           .padding_idx = padding < 0 ? std::nullopt : std::optional(padding)};

  // Every other row of a larger table, at any address.
  const Values spread = random.values(2 * rows * width, dtype);
  const Array storage(dtype, {rows, 2, width}, spread, random.below(2) * random.below(64));
  const int64_t size = size_of(dtype);
  const ConstView table(storage.data(), dtype, {rows, width}, {2 * width * size, size});
  const Values values = reference::index_select(spread, {rows, 2, width}, {0});
  const DType grad_type = kFloats.at(random.below(4));
  const Values addends = random.values(count * width, grad_type);
  const Array grad(grad_type, {count, width}, addends, random.below(2) * random.below(64));
  const auto expected = reference::embedding_bag(values, width, bags.plain(padding), addends);
  const auto check = [&](const Array& actual, const Values& wanted) {
    EXPECT_TRUE(close(actual.values(), wanted, last_place(dtype) + 1e-6, 1e-4));
  };

  const Array out(dtype, {count, width}, random.aligned_offset(dtype));
  embedding_bag(here(), table, bags, out, options);
  check(out, expected.out);
  const Array dense(dtype, {rows, width}, random.aligned_offset(dtype));
  embedding_bag_grad(here(), grad, table, bags, dense, options);
  check(dense, expected.table_grad);
  const int64_t ids = std::ssize(expected.weights_grad);
  const Array by_weight(dtype, {ids}, random.aligned_offset(dtype));
  embedding_bag_weights_grad(here(), grad, table, bags.unweighted(), by_weight,
                             {.padding_idx = options.padding_idx});
  check(by_weight, expected.weights_grad);

  Ids listed(std::min(ids, rows));
  const Array sums(dtype, {std::ssize(listed), width}, random.aligned_offset(dtype));
  listed.resize(embedding_bag_sparse_grad(here(), grad, table, bags, listed, sums, options));
  const Ids used = bags.plain().ids;
  std::set<int64_t> distinct(used.begin(), used.end());
  distinct.erase(padding);
  EXPECT_EQ(listed, Ids(distinct.begin(), distinct.end()));
  Values listed_sums = sums.values();
  listed_sums.resize(listed.size() * width);
  EXPECT_TRUE(
      close(listed_sums, reference::index_select(dense.values(), {1, rows, width}, listed)));
  return {out.bytes(), dense.bytes(), by_weight.bytes()};
}

TEST(EmbeddingBag, PoolsRowsOfEveryWidthAndType) {
  for (const DType dtype : kFloats) {
    for (const Way& way : kWays) {
      for (const int width : kWidths) check_bags(dtype, way, 9, width, 7, 6);
      check_bags(dtype, way, 9, 2101, 3, 9);  // Past the columns that are pooled at once
      check_bags(dtype, way, 9, 5, 0, 6);
      check_bags(dtype, way, 9, 5, 3, 0);
    }
  }
}

TEST(EmbeddingBag, GivesTheSameBitsAtAnyThreadCount) {
  for (const Way& way : kWays) {
    std::set<std::vector<Bytes>> short_bags;
    std::set<std::vector<Bytes>> long_bags;
    at_each_thread_count([&] {
      short_bags.insert(check_bags(DType::kFloat32, way, 3000, 17, 4001, 8));
      long_bags.insert(check_bags(DType::kBFloat16, way, 3000, 8, 40, 700));
    });
    EXPECT_EQ(short_bags.size(), 1U);
    EXPECT_EQ(long_bags.size(), 1U);
  }
}

TEST(EmbeddingBag, FindsABadIdOrOffsetAtEveryPosition) {
  const Array table(DType::kFloat32, {5, 3}, Values(15, 1));
  const Array out(DType::kFloat32, {37, 3});
  const Bytes before = out.bytes();
  Random random;
  Ids offsets(38);
  std::iota(offsets.begin(), offsets.end(), 0);
  for (int position = 0; position < 37; ++position) {
    Ids ids(37);
    Ids falling = offsets;
    falling[position] = position - 2;
    EXPECT_THROW(embedding_bag(here(), table, {ids, random.id_array(falling)}, out), ValueError);
    ids[position] = position % 2 == 0 ? 5 : -1;
    EXPECT_THROW(embedding_bag(here(), table, {random.id_array(ids), offsets}, out), IndexError);
  }
  EXPECT_EQ(out.bytes(), before);
}

// Reads the format byte by byte, and checks that each code is the nearest.
Values unpack(const Bytes& packed, int bits, const Values& source, int64_t width) {
  const DType factor_type = bits == 8 ? DType::kFloat32 : DType::kFloat16;
  const int64_t code_bytes = width * bits / 8;
  Values values;
  for (std::size_t start = 0; start < packed.size(); start += code_bytes + bits) {
    const Array stored(factor_type, {2});
    std::memcpy(stored.data(), &packed[start + code_bytes], bits);
    const Values factors = stored.values();
    for (int64_t j = 0; j < width; ++j) {
      const int byte = std::to_integer<int>(packed[start + (j * bits / 8)]);
      const int code = (byte >> (j * bits % 8)) % (1 << bits);
      const double value = (code * factors[0]) + factors[1];
      EXPECT_NEAR(value, source[values.size()],
                  (std::abs(factors[0]) / 2) + (bits == 8 ? 1e-6 : 2e-3));
      values.push_back(value);
    }
  }
  return values;
}

void check_packed(Random& random, int bits, int64_t rows, int64_t width, int64_t count) {
  const DType dtype = kFloats.at(random.below(4));
  SCOPED_TRACE(describe(dtype, {rows, width}) + " in " + std::to_string(bits) + " bits");
  const Array source(dtype, {rows, width}, random.values(rows * width, dtype),
                     random.below(2) * random.below(64));
  const Array packed(DType::kUInt8, quantize_rows_shape(source, bits), random.below(64));
  quantize_rows(here(), source, bits, packed);
  const Values values = unpack(packed.bytes(), bits, source.values(), width);
  const QuantizedTable table{packed, bits};

  const DType single = DType::kFloat32;
  const Array unpacked(single, dequantize_rows_shape(table), random.aligned_offset(single));
  dequantize_rows(here(), table, unpacked);
  EXPECT_TRUE(close(unpacked.values(), values, 0, 1e-6));
  const Array out(single, {count, width}, random.aligned_offset(single));
  const Ids ids = random.ids(count, rows);
  lookup_table(here(), table, random.id_array(ids), out);
  EXPECT_TRUE(close(out.values(), reference::index_select(values, {1, rows, width}, ids), 0, 1e-6));
  for (const Way& way : kWays) {
    const RandomBags bags(random, way, count, rows);
    const int64_t padding = random.below(2) - 1;
    embedding_bag(
        here(), table, bags, out,
        {.mode = way.mode, .padding_idx = padding < 0 ? std::nullopt : std::optional(padding)});
    const auto expected =
        reference::embedding_bag(values, width, bags.plain(padding), Values(count * width));
    EXPECT_TRUE(close(out.values(), expected.out, 0, 1e-5)) << way.name;
  }
}

TEST(QuantizedRows, PacksAndReadsRowsOfEveryWidth) {
  Random random;
  for (const int bits : {8, 4}) {
    for (const int bytes : kWidths) {
      if (bytes > 0) check_packed(random, bits, 4, bytes * 8 / bits, 9);
    }
    at_each_thread_count([&] { check_packed(random, bits, 3001, 18, 3001); });
  }
}

}  // namespace
}  // namespace hotrow::test
