#include "support.h"

namespace hotrow::test {
namespace {

void check_focus(Random& random, DType dtype, const Ids& extents, const Values& cells, int64_t axis,
                 const Ids& indexes) {
  const Shape shape(extents);
  SCOPED_TRACE(describe(dtype, shape) + ", axis " + std::to_string(axis));
  const Array x(dtype, shape, cells, random.below(2) * random.below(64));
  const Values expected = reference::similarity_focus(x.values(), extents, axis, indexes);
  at_each_thread_count([&] {
    const Array out(dtype, shape, random.aligned_offset(dtype));
    similarity_focus(here(), x, axis, indexes, out);
    EXPECT_TRUE(close(out.values(), expected));
  });
}

Values draw_from(Random& random, int64_t count, const Values& choices) {
  return reference::index_select(choices, {1, 0, 1}, random.ids(count, std::ssize(choices)));
}

Values rank_one(const Values& down, const Values& across) {
  Values cells;
  for (const double a : down) {
    for (const double b : across) cells.push_back(a * b);
  }
  return cells;
}

TEST(SimilarityFocus, PicksAlongEveryAxis) {
  Random random;
  for (const DType dtype : kFloats) {
    for (int trial = 0; trial < 60; ++trial) {
      const int64_t axis = 1 + (trial % 3);
      Ids extents{random.below(4), random.below(20), random.below(20), random.below(20)};
      extents[axis] = 1 + random.below(4);
      check_focus(random, dtype, extents, random.values(Shape(extents).size(), dtype), axis,
                  random.ids(1 + random.below(3), extents[axis]));
    }
  }
}

TEST(SimilarityFocus, RanksTiesZerosAndNanAtEveryWidth) {
  Random random;
  const std::vector<Values> alphabets{{1},
                                      {kNan, -kNan},
                                      {0.0, -0.0},
                                      {kNan, kNan, kNan, -kInfinity},
                                      {kNan, -kNan, -kInfinity, kInfinity, -1, 0.0, -0.0, 1e-7, 2},
                                      random.values(5000, DType::kFloat64)};
  for (const DType dtype : kFloats) {
    for (const int width : kWidths) {
      for (const Values& alphabet : alphabets) {
        const int64_t height = 1 + random.below(40);
        const Ids extents =
            random.below(2) == 0 ? Ids{1, 1, height, width} : Ids{1, 1, width, height};
        check_focus(random, dtype, extents, draw_from(random, height * width, alphabet), 1, {0});
      }
    }
  }
}

TEST(SimilarityFocus, TellsApartNeighbouringNumbers) {
  Random random;
  for (const DType dtype : {DType::kFloat32, DType::kFloat64}) {
    const double last_place = dtype == DType::kFloat32 ? 0x1p-23 : 0x1p-52;
    Values cells(70 * 70);
    for (double& cell : cells) cell = 1 + (static_cast<double>(random.below(200)) * last_place);
    check_focus(random, dtype, {1, 1, 70, 70}, cells, 1, {0});
  }
}

// Every row wants the same column, so each pick sends all the others looking again.
TEST(SimilarityFocus, SurvivesItsWorstCases) {
  Random random;
  for (const auto& [height, width] :
       {std::pair{33, 33}, {128, 128}, {40, 900}, {900, 40}, {600, 600}}) {
    Values down = random.values(height, DType::kFloat64);
    Values across = random.values(width, DType::kFloat64);
    for (double& value : down) value += 1;
    for (double& value : across) value += 1;
    const Ids extents{1, 1, height, width};
    check_focus(random, DType::kFloat32, extents, rank_one(down, across), 1, {0});
    if (height == 600) continue;
    check_focus(random, DType::kBFloat16, extents, rank_one(down, across), 1, {0});
    check_focus(random, DType::kFloat32, extents, rank_one(Values(height, 1), across), 1, {0});
    check_focus(random, DType::kFloat32, extents, rank_one(down, Values(width, 1)), 1, {0});
    std::ranges::sort(down);
    std::ranges::sort(across);
    check_focus(random, DType::kFloat64, extents, rank_one(down, across), 1, {0});
    down[height / 2] = across[width / 3] = kNan;
    check_focus(random, DType::kFloat32, extents, rank_one(down, across), 1, {0});
  }
}

TEST(SimilarityFocus, TakesSidesPast16Bits) {
  Random random;
  Values cells = random.values(2 * 70'000, DType::kFloat32);
  cells.back() = 2;
  check_focus(random, DType::kFloat32, {1, 1, 2, 70'000}, cells, 1, {0});
  check_focus(random, DType::kFloat32, {1, 1, 70'000, 2}, cells, 1, {0});
}

TEST(SimilarityFocus, SharesABatchBetweenThreads) {
  Random random;
  const Values cells = random.values(101 * 3 * 32 * 32, DType::kFloat32);
  check_focus(random, DType::kFloat32, {101, 3, 32, 32}, cells, 1, {2, 0});
  check_focus(random, DType::kFloat32, {101, 32, 32, 3}, cells, 3, {1});
  check_focus(random, DType::kFloat32, {1, 101, 48, 64}, cells, 1, random.ids(30, 101));
}

}  // namespace
}  // namespace hotrow::test
