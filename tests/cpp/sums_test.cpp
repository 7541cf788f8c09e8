// The operators that sum rows by id: index_add, the gradients, merge_rows and row-wise Adagrad.
#include <set>

#include "support.h"

namespace hotrow::test {
namespace {

using reference::Split;

constexpr std::array kSummable{DType::kFloat16, DType::kBFloat16, DType::kFloat32,
                               DType::kFloat64, DType::kInt32,    DType::kInt64};

// On the CPU the sums have a fixed order, so results are compared exactly.
Values expected_sum(DType dtype, const Values& target, Split split, const Ids& index,
                    const Values& source) {
  if (size_of(dtype) == 8) return reference::index_add<double>(target, split, index, source);
  return rounded(reference::index_add<float>(target, split, index, source), dtype);
}

void check_sums(Random& random, DType dtype, Split split, const Ids& index) {
  const Shape shape{split.outer, split.size, split.inner};
  const Shape source_shape{split.outer, std::ssize(index), split.inner};
  SCOPED_TRACE(describe(dtype, source_shape) + " into " + to_string(shape));
  const Values start = random.values(shape.size(), dtype);
  const Values addends = random.values(source_shape.size(), dtype);
  const Array source(dtype, source_shape, addends, random.below(2) * random.below(64));
  // A GPU adds a long run in chunks.
  const bool chunked = on_gpu() && std::ranges::count(kFloats, dtype) > 0 && index.size() >= 32;
  const double relative = chunked ? last_place(dtype) : 0;
  const double absolute = chunked ? 1e-7 * static_cast<double>(index.size()) : 0;
  const Values added = expected_sum(dtype, start, split, index, addends);
  const Values summed =
      size_of(dtype) == 8 ? reference::sum_in_pieces<double>(split, index, addends)
                          : rounded(reference::sum_in_pieces<float>(split, index, addends), dtype);
  at_each_thread_count([&] {
    const Array target(dtype, shape, start, random.aligned_offset(dtype));
    index_add(here(), target, random.id_array(index), source, 1);
    EXPECT_TRUE(close(target.values(), added, relative, absolute));
    index_select_grad(here(), source, random.id_array(index), 1, target);
    EXPECT_TRUE(close(target.values(), summed, relative, absolute));
  });
}

TEST(IndexAdd, SumsRowsOfEveryWidthAndType) {
  Random random;
  for (const DType dtype : kSummable) {
    for (const int width : kWidths) {
      for (const int count : {0, 1, 50}) {
        const int64_t rows = 1 + random.below(20);
        check_sums(random, dtype, {1, rows, width}, random.ids(count, rows));
      }
    }
  }
}

TEST(IndexAdd, SumsAlongLaterDimensions) {
  Random random;
  for (const DType dtype : kSummable) {
    for (const int inner : {1, 3, 16}) check_sums(random, dtype, {5, 9, inner}, random.ids(40, 9));
    check_sums(random, dtype, {301, 200, 1}, random.ids(500, 200));
  }
}

TEST(IndexAdd, SumsManyIdsHoweverTheyAreSpread) {
  Random random;
  for (const DType dtype : {DType::kFloat32, DType::kBFloat16}) {
    check_sums(random, dtype, {1, 20'000, 16}, random.ids(40'001, 20'000));
    check_sums(random, dtype, {1, 3000, 64}, random.skewed_ids(10'001, 3000));
    check_sums(random, dtype, {1, 3, 17}, Ids(30'000, 2));
    check_sums(random, dtype, {1, 300'000, 1}, random.ids(200'001, 300'000));
  }
  check_sums(random, DType::kFloat32, {1, 50'000, 64}, random.ids(20'001, 50'000));
}

TEST(IndexAdd, CarriesEvery16BitNumberThroughASum) {
  for (const DType dtype : {DType::kFloat16, DType::kBFloat16}) {
    std::vector<std::uint16_t> bits(1 << 16);
    std::iota(bits.begin(), bits.end(), 0);
    const Array target(dtype, {1, 1 << 16}, Values(1 << 16));
    index_add(here(), target, Ids{0}, {bits.data(), dtype, {1, 1 << 16}});
    const Array source(dtype, {1, 1 << 16});
    std::ranges::copy(std::as_bytes(std::span(bits)), source.data());
    EXPECT_TRUE(close(target.values(), source.values()));

    index_add(here(), target, Ids{0, 0}, ConstView(bits.data(), dtype, {2, 1 << 16}, {0, 2}));
    Values tripled = source.values();
    for (double& value : tripled) value = static_cast<float>(3 * value);
    EXPECT_TRUE(close(target.values(), rounded(tripled, dtype)));
  }
}

TEST(IndexAdd, WrapsIntegersWithoutUndefinedBehaviour) {
  std::vector<std::int32_t> target(19, std::numeric_limits<std::int32_t>::max());
  const std::vector<std::int32_t> ones(19, 1);
  index_add(here(), {target.data(), {1, 19}}, Ids{0}, {ones.data(), {1, 19}});
  EXPECT_EQ(target, std::vector(19, std::numeric_limits<std::int32_t>::min()));
}

TEST(LookupTableGrad, DropsPaddingFromBothForms) {
  const Ids ids{3, 1, 3, 0, 1};
  const Array grad(DType::kFloat32, {5, 1}, Values{1, 2, 4, 8, 16});
  const Array dense(DType::kFloat32, {4, 1});
  lookup_table_grad(here(), grad, ids, dense, {.padding_idx = -1});
  EXPECT_EQ(dense.values(), (Values{8, 18, 0, 0}));

  Ids rows(5);
  const Array values(DType::kFloat32, {5, 1}, Values(5));
  ASSERT_EQ(lookup_table_sparse_grad(here(), grad, ids, 4, rows, values, {.padding_idx = 1}), 3);
  EXPECT_EQ(Ids(rows.begin(), rows.begin() + 3), (Ids{3, 3, 0}));
  EXPECT_EQ(reference::index_select(values.values(), {1, 5, 1}, {0, 1, 2}), (Values{1, 4, 8}));
}

TEST(MergeRows, SortsAndSumsIdsOfAnyMagnitude) {
  Random random;
  for (const int bits : {1, 8, 11, 12, 17, 23, 31, 32, 33, 45, 62}) {
    for (const int64_t count : {0, 1, 30, 1000, 70'001}) {
      const int64_t height = (int64_t{1} << bits) + 1;
      SCOPED_TRACE(std::to_string(count) + " ids below " + std::to_string(height));
      Ids pool = random.ids(1 + (count / 2), height);
      pool[0] = height - 1;
      const Ids ids = reference::index_select(pool, {1, 0, 1}, random.ids(count, std::ssize(pool)));
      const Values addends = random.values(count, DType::kFloat32);
      const Array grad(DType::kFloat32, {count, 1}, addends);
      std::map<int64_t, Values> by_row;
      for (int64_t i = 0; i < count; ++i) by_row[ids[i]].push_back(addends[i]);
      std::map<int64_t, double> sums;
      for (const auto& [row, own] : by_row) {
        sums[row] = reference::sum_in_pieces<float>({1, 1, 1}, Ids(own.size()), own)[0];
      }
      at_each_thread_count([&] {
        Ids rows(count);
        std::vector<float> values(count);
        ASSERT_EQ(merge_rows(here(), {ids, grad, height}, rows, {values.data(), {count, 1}}),
                  std::ssize(sums));
        int64_t i = 0;
        for (const auto& [row, sum] : sums) {
          ASSERT_TRUE(rows[i] == row && std::abs(values[i] - sum) <= (on_gpu() ? 0.01 : 0))
              << "at " << i;
          ++i;
        }
      });
    }
  }
}

void check_adagrad(Random& random, DType dtype, int64_t height, int64_t width, const Ids& rows) {
  SCOPED_TRACE(describe(dtype, {height, width}));
  const Values start = random.values(height * width, dtype);
  const Values addends = random.values(std::ssize(rows) * width, dtype);
  const Array grad(dtype, {std::ssize(rows), width}, addends, random.below(2) * random.below(64));
  Values counts(height);
  Values decay(height);
  for (int64_t row = 0; row < height; ++row) {
    counts[row] = static_cast<double>(random.below(4));
    decay[row] = 0.01 * (counts[row] > 0 ? 20 / counts[row] : 1);
  }
  Values expected = start;
  Values expected_moment(height, 0.5);
  reference::rowwise_adagrad(expected, expected_moment, rows, addends, decay, 0.1, 1e-8);

  std::set<Bytes> outcomes;
  at_each_thread_count([&] {
    const Array table(dtype, {height, width}, start, random.aligned_offset(dtype));
    const Array moment(DType::kFloat32, {height}, Values(height, 0.5));
    rowwise_adagrad(
        here(), table, moment, {random.id_array(rows), grad, height},
        {.lr = 0.1, .weight_decay = 0.01, .counter = ConstView(counts), .halflife = 20});
    EXPECT_TRUE(close(table.values(), expected, last_place(dtype), 1e-5));
    EXPECT_TRUE(close(moment.values(), expected_moment, 1e-4));
    outcomes.insert(table.bytes());
  });
  EXPECT_EQ(outcomes.size(), 1U);
}

TEST(RowwiseAdagrad, UpdatesRowsOfEveryWidthAndType) {
  Random random;
  for (const DType dtype : kFloats) {
    for (const int width : kWidths) {
      if (width > 0) check_adagrad(random, dtype, 20, width, random.ids(30, 20));
    }
    check_adagrad(random, dtype, 10'000, 16, random.ids(20'001, 10'000));
    check_adagrad(random, dtype, 5000, 9, random.skewed_ids(20'001, 5000));
  }
}

TEST(RowwiseAdagrad, GroupsIdsOfEveryPattern) {
  if (on_gpu()) GTEST_SKIP() << "The patterns are aimed at the CPU's hashes";
  constexpr int64_t kRows = 1 << 18;
  Random random;
  // Strides that crowd a hash: powers of two, and a Fibonacci number. Then rows that are too hot
  // for one thread, in turn and in runs.
  const std::vector<std::function<int64_t(int64_t)>> patterns{
      [](int64_t i) { return i; },       [](int64_t i) { return i * 256; },
      [](int64_t i) { return i << 14; }, [](int64_t i) { return i * 10'946; },
      [](int64_t) { return 7; },         [](int64_t i) { return i % 3 == 0 ? i : i % 3; },
      [](int64_t i) { return i / 9000; }};
  for (const auto& pattern : patterns) {
    for (const int64_t count : {3000, 40'001}) {
      Ids ids(count);
      for (int64_t i = 0; i < count; ++i) ids[i] = pattern(i) % kRows;
      check_adagrad(random, DType::kFloat32, kRows, 2, ids);
      check_sums(random, DType::kFloat32, {1, kRows, 1}, ids);
    }
  }
}

TEST(RowwiseAdagrad, FindsANonFiniteGradientAtEveryPosition) {
  for (const DType dtype : kFloats) {
    const Array table(dtype, {2, 19}, Values(38, 1));
    const Array moment(DType::kFloat32, {2}, Values(2));
    for (const double bad : {kNan, kInfinity, -kInfinity}) {
      for (int position = 0; position < 38; ++position) {
        Values addends(38, 1);
        addends[position] = bad;
        const Array grad(dtype, {2, 19}, addends);
        EXPECT_THROW(rowwise_adagrad(here(), table, moment, {Ids{0, 1}, grad, 2}, {}), ValueError);
      }
    }
    EXPECT_EQ(table.values(), Values(38, 1));
    EXPECT_EQ(moment.values(), Values(2));
  }
}

}  // namespace
}  // namespace hotrow::test
