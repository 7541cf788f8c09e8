#include "backend/cpu/backend.h"
#include "support.h"

namespace hotrow::test {
namespace {

constexpr std::array kOneOfEachSize{DType::kUInt8, DType::kFloat16, DType::kFloat32, DType::kInt64,
                                    DType::kComplex128};

void check_lookup(Random& random, DType dtype, int64_t rows, int64_t width, int64_t count,
                  int64_t out_offset) {
  SCOPED_TRACE(describe(dtype, {rows, width}) + ", " + std::to_string(count) + " ids");
  const int64_t row_bytes = width * size_of(dtype);
  const Array table(dtype, {rows, width}, random.below(2) * random.below(64));
  random.fill(table, rows * row_bytes);
  const Ids ids = random.ids(count, rows);
  const Bytes expected = reference::index_select(table.bytes(), {1, rows, row_bytes}, ids);
  at_each_thread_count([&] {
    const Array out(dtype, {count, width}, out_offset);
    lookup_table(here(), table, random.id_array(ids), out);
    EXPECT_TRUE(out.bytes() == expected);
  });
}

void check_select(Random& random, DType dtype, reference::Split split, int64_t count) {
  const Shape shape{split.outer, split.size, split.inner};
  SCOPED_TRACE(describe(dtype, shape) + ", " + std::to_string(count) + " ids");
  const Array x(dtype, shape, random.below(2) * random.below(64));
  random.fill(x, shape.size() * size_of(dtype));
  const Ids index = random.ids(count, split.size);
  const Bytes expected = reference::index_select(
      x.bytes(), {split.outer, split.size, split.inner * size_of(dtype)}, index);
  at_each_thread_count([&] {
    const Array out(dtype, {split.outer, count, split.inner}, random.aligned_offset(dtype));
    index_select(here(), x, random.id_array(index), random.below(2) == 0 ? 1 : -2, out);
    EXPECT_TRUE(out.bytes() == expected);
  });
}

TEST(LookupTable, CopiesRowsOfEveryWidthAndElementSize) {
  Random random;
  for (const DType dtype : kOneOfEachSize) {
    for (const int width : kWidths) {
      for (const int count : {0, 1, 7, 70}) {
        check_lookup(random, dtype, 1 + random.below(40), width, count,
                     random.aligned_offset(dtype));
      }
    }
  }
}

TEST(LookupTable, FillsOutputsLargerThanTheCache) {
  Random random;
  for (const int width : {16, 17, 128, 1000}) {
    for (const int offset : {0, 20}) {
      check_lookup(random, DType::kFloat32, 3000, width, (6'000'000 / width) + 1, offset);
    }
  }
  check_lookup(random, DType::kFloat32, 3'000'000, 1, 300'001, 4);
  check_lookup(random, DType::kUInt8, 3'000'000, 3, 300'001, 1);
}

// The driver streams only on some CPUs. Rows or outputs that are not whole lines must fall back.
TEST(GatherKernel, StreamsOnAnyCpu) {
  Random random;
  constexpr int64_t kRows = 50;
  for (const int64_t row_bytes : {60, 64, 96, 128, 192, 4096}) {
    for (const int64_t count : {0, 1, 3, 31, 32, 33, 200}) {
      for (const int64_t out_offset : {0, 16, 32}) {
        SCOPED_TRACE(describe(DType::kUInt8, {count, row_bytes}));
        const Array table(DType::kUInt8, {kRows, row_bytes}, random.below(64));
        random.fill(table, kRows * row_bytes);
        const Ids ids = random.ids(count, kRows);
        const Array out(DType::kUInt8, {count, row_bytes}, out_offset);
        cpu::kernels().gather({.stride = row_bytes, .row_bytes = row_bytes, .stream = true},
                              table.data(), ids.data(), count, out.data());
        EXPECT_TRUE(out.bytes() ==
                    reference::index_select(table.bytes(), {1, kRows, row_bytes}, ids));
      }
    }
  }
}

TEST(LookupTable, ReadsStridedTables) {
  const std::vector<float> values{0, 1, 2, 3, 4, 5};
  const auto look_up = [](const ConstView& table) {
    const Array out(DType::kFloat32, {2, 2});
    lookup_table(here(), table, Ids{2, 0}, out);
    return out.values();
  };
  EXPECT_EQ(look_up({values.data(), DType::kFloat32, {3, 2}, {4, 12}}), (Values{2, 5, 0, 3}));
  EXPECT_EQ(look_up({&values[5], DType::kFloat32, {3, 2}, {-8, -4}}), (Values{1, 0, 5, 4}));
  EXPECT_EQ(look_up({&values[3], DType::kFloat32, {3, 2}, {0, 4}}), (Values{3, 4, 3, 4}));
}

TEST(LookupTable, FindsABadIdAtEveryPosition) {
  const Array table(DType::kFloat32, {10, 1}, Values(10, 1));
  const Array out(DType::kFloat32, {70, 1});
  const Bytes before = out.bytes();
  for (const DType dtype : {DType::kInt32, DType::kInt64}) {
    for (const int64_t bad : {-1L, 10L, dtype == DType::kInt32 ? -(1L << 31) : 1L << 32}) {
      for (int position = 0; position < 70; ++position) {
        Values ids(70, 9);
        ids[position] = static_cast<double>(bad);
        EXPECT_EQ(error_of([&] { lookup_table(here(), table, Array(dtype, {70}, ids), out); }),
                  "IndexError: lookup_table: ids[" + std::to_string(position) + "] is " +
                      std::to_string(bad) + ", but the table has 10 rows");
      }
    }
  }
  EXPECT_TRUE(out.bytes() == before);
}

TEST(LookupTable, NamesTheFirstBadIdAtAnyThreadCount) {
  const Array table(DType::kUInt8, {10, 1});
  Ids ids(1'000'000);
  ids[499'999] = 17;
  ids[500'001] = ids.back() = 18;
  const Array out(DType::kUInt8, {std::ssize(ids), 1});
  at_each_thread_count([&] {
    EXPECT_EQ(error_of([&] { lookup_table(here(), table, ids, out); }),
              "IndexError: lookup_table: ids[499999] is 17, but the table has 10 rows");
  });
}

TEST(LookupTable, RefusesOutputsThatItCannotWrite) {
  const Array table(DType::kFloat32, {4, 2});
  const Array spare(DType::kFloat32, {4, 2});
  const auto look_up = [&](const View& out) { lookup_table(here(), table, Ids{0, 1}, out); };
  EXPECT_THROW(look_up(spare), ValueError);
  EXPECT_THROW(look_up({spare.data(), DType::kInt32, {2, 2}}), TypeError);
  EXPECT_THROW(look_up({spare.data() + 1, DType::kFloat32, {2, 2}}), ValueError);
  EXPECT_THROW(look_up({spare.data(), DType::kFloat32, {2, 2}, {16, 4}}), ValueError);
  EXPECT_THROW(look_up({table.data() + 16, DType::kFloat32, {2, 2}}), ValueError);
}

TEST(IndexSelect, CopiesSlicesAlongLaterDimensions) {
  Random random;
  for (const DType dtype : kOneOfEachSize) {
    for (const int count : kWidths) {
      for (const int inner : {0, 1, 2, 3, 16}) {
        check_select(random, dtype, {random.below(6), 1 + random.below(70), inner}, count);
      }
    }
  }
}

TEST(IndexSelect, SharesLargeJobsBetweenThreads) {
  Random random;
  check_select(random, DType::kFloat32, {1001, 999, 1}, 1003);
  check_select(random, DType::kFloat32, {100'001, 20, 1}, 7);
  check_select(random, DType::kFloat16, {3, 100'000, 1}, 200'003);
  check_select(random, DType::kFloat64, {33, 500, 8}, 10'001);
}

}  // namespace
}  // namespace hotrow::test
