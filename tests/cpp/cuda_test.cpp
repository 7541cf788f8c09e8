// What only the CUDA back end does, on the emulator: late faults, no waiting, and graphs.
#include "bag_support.h"
#include "emulator.h"

namespace hotrow::test {
namespace {

class EmulatedGpu : public testing::Test {
 protected:
  void SetUp() override {
    if (!on_gpu()) GTEST_SKIP();
  }
  void TearDown() override { EXPECT_NO_THROW(check_cuda_devices()); }

  /// The fault that was recorded, without the words on when.
  static std::string recorded() {
    const std::string error = error_of(check_cuda_devices);
    return error.substr(0, error.find(" (in an earlier call"));
  }
};

class Lender final : public Workspace {
 public:
  void* allocate(int64_t bytes) override {
    return blocks_.emplace_back((bytes + 255) / 256).data();
  }

 private:
  struct alignas(256) Block {
    std::byte bytes[256];
  };
  std::vector<std::vector<Block>> blocks_;
};

Values weights_of(const Tables& tables) {
  Values all;
  for (int64_t t = 0; t < tables.size(); ++t) {
    const SharedView shared = tables.weights(t);
    all.insert(all.end(), shared.view.as<float>(), shared.view.as<float>() + shared.view.size());
  }
  return all;
}

Tables two_tables(const Context& context, const Optimizer& optimizer = {.rule = "sgd", .lr = 1}) {
  Tables tables({{2, 1}, {3, 1}}, {.optimizer = optimizer, .init_scale = 0});
  tables.move_to(context);
  return tables;
}

TEST_F(EmulatedGpu, SkipsABadIdAndThrowsAtTheNextCall) {
  const Array table(DType::kFloat32, {2, 1}, Values{5, 7});
  const Ids ids{1, 2, -1, 0};
  const Array out(DType::kFloat32, {2, 2, 1});
  lookup_table(kEmulated, table, {ids.data(), {2, 2}}, out);
  EXPECT_EQ(out.values(), (Values{7, 0, 0, 5}));
  const Array next(DType::kFloat32, {1, 1}, Values{9});
  EXPECT_EQ(error_of([&] { lookup_table(kEmulated, table, Ids{0}, next); }),
            "IndexError: lookup_table: ids[0, 1] is 2, but the table has 2 rows"
            " (in an earlier call on the GPU, which skipped it)");
  EXPECT_EQ(next.values(), Values{9});
  lookup_table(kEmulated, table, Ids{0}, next);
  EXPECT_EQ(next.values(), Values{5});
}

TEST_F(EmulatedGpu, LeavesBadIdsOutOfEverySum) {
  const Ids ids{std::numeric_limits<int64_t>::min(), 1, 2, std::numeric_limits<int64_t>::max(), 1};
  const Array grad(DType::kFloat64, {5, 1}, Values{1, 2, 4, 8, 16});
  const Array table(DType::kFloat64, {2, 1}, Values{0, 0});
  const auto expect_fault = [] { EXPECT_NE(recorded().find("[0] is -922"), std::string::npos); };
  index_add(kEmulated, table, ids, grad, 0);
  expect_fault();
  EXPECT_EQ(table.values(), (Values{0, 18}));

  Ids rows(5);
  const Array values(DType::kFloat64, {5, 1});
  EXPECT_EQ(merge_rows(kEmulated, {ids, grad, 2}, rows, values), 1);
  expect_fault();
  EXPECT_EQ(lookup_table_sparse_grad(kEmulated, grad, ids, 2, rows, values), 2);
  expect_fault();

  const Array pooled(DType::kFloat64, {1, 1});
  embedding_bag(kEmulated, table, {{ids.data(), {1, 5}}}, pooled, {.mode = Pooling::kMean});
  EXPECT_NE(recorded().find("ids[0, 0] is -922"), std::string::npos);
  EXPECT_EQ(pooled.values(), Values{18});

  Ids prev_iter(2);
  Values counter(2);
  rowwise_counter(kEmulated, prev_iter, counter, ids, 3, 10);
  expect_fault();
  EXPECT_EQ(counter, (Values{0, 2}));
}

TEST_F(EmulatedGpu, NeverTrainsTheNextTableWithABadId) {
  Tables tables = two_tables(kEmulated);
  const Array grad(DType::kFloat32, {2, 2}, Values{1, 2, 4, 8});
  tables.update(kEmulated, grad, {Ids{2, 1, -1, 2}, Ids{0, 1, 2, 3, 4}});
  EXPECT_EQ(recorded(), "IndexError: Tables.update: ids[0] is 2, but table 0 has 2 rows");
  EXPECT_EQ(weights_of(tables), (Values{0, -4, 0, 0, -8}));
}

TEST_F(EmulatedGpu, DropsTheWholeBatchForABadOffset) {
  Tables tables = two_tables(kEmulated);
  const Array grad(DType::kFloat32, {1, 2}, Values{1, 2});
  for (const Ids& offsets : {Ids{1, 1, 2}, Ids{0, 1 << 30, 2}, Ids{0, -5, 2}, Ids{0, 1, 9}}) {
    const std::string expected =
        error_of([&] { two_tables({}).update({}, grad, {Ids{0, 1}, offsets}); });
    tables.update(kEmulated, grad, {Ids{0, 1}, offsets});
    EXPECT_EQ(recorded(), expected);
    EXPECT_EQ(weights_of(tables), Values(5));
  }
}

TEST_F(EmulatedGpu, SkipsOnlyTheRowsWhoseGradientIsNotFinite) {
  Tables tables = two_tables(kEmulated);
  const Ids offsets{0, 1, 2, 3, 4};
  tables.update(kEmulated, Array(DType::kFloat32, {2, 2}, Values{1, kNan, 4, 8}),
                {Ids{0, 1, 0, 2}, offsets});
  EXPECT_EQ(recorded(), "ValueError: Tables.update: grad[0, 1] is nan, but must be finite");
  EXPECT_EQ(weights_of(tables), (Values{-1, -4, 0, 0, -8}));

  const Array huge(DType::kFloat32, {2, 2}, Values{0x1p127, 1, 0x1p127, 1});
  const Ids ids{1, 1, 0, 0};
  const std::string error = error_of([&] { tables.update(here(), huge, {ids, offsets}); });
  EXPECT_NE(error.find("the gradients of row 1 add up past"), std::string::npos);
  EXPECT_EQ(tables.step(), 1);
  tables.update(kEmulated, huge, {ids, offsets});
  EXPECT_EQ(recorded(), error);
  EXPECT_EQ(weights_of(tables), (Values{-1, -4, -2, 0, -8}));
}

TEST_F(EmulatedGpu, SumsRunsThatSpanSeveralLevelsOfChunks) {
  Random random;
  for (const int64_t lead : {0, 1, 31, 1023}) {
    Ids ids(lead, 0);
    ids.resize(lead + 35'000, 1);
    ids.resize(ids.size() + 64, 2);
    const Values terms = random.values(std::ssize(ids), DType::kInt64);
    const Array sums(DType::kInt64, {3, 1});
    lookup_table_grad(kEmulated, Array(DType::kInt64, {std::ssize(ids), 1}, terms), ids, sums);
    EXPECT_EQ(sums.values(), reference::index_add<double>(Values(3), {1, 3, 1}, ids, terms));
  }
}

TEST_F(EmulatedGpu, ReplaysACapturedStepAsTheCpuTakesIt) {
  Random random;
  const std::vector<TableSize> sizes{{5, 4}, {9, 1}, {3, 132}, {40, 8}};
  for (const Ids& features : {Ids{3, 0, 3, 2}, Ids{1, 2}}) {
    const TablesOptions options{.optimizer = {.rule = "adam", .eps = 0.1, .halflife = 3},
                                .mode = Pooling::kMean,
                                .features = features};
    Tables expected(sizes, options);
    Tables tables(sizes, options);
    tables.move_to(kEmulated);
    const RandomBags bags(random, kWays[2], 40, 3, 20);
    const Array out(DType::kFloat32, tables.output_shape(bags));
    Lender lender;
    const Context context{.device = Device::kCuda, .workspace = &lender};
    const auto replay = emulator::capture([&] {
      tables.forward(context, bags, out);
      tables.update(context, out, bags);
    });
    for (int step = 0; step < 3; ++step) {
      replay();
      expected.forward({}, bags, out);
      expected.update({}, out, bags);
    }
    EXPECT_EQ(tables.step(), 3);
    EXPECT_TRUE(close(weights_of(tables), weights_of(expected), 0, 1e-6));
    EXPECT_DOUBLE_EQ(*tables.counter(2).view.as<double>(), *expected.counter(2).view.as<double>());
  }
}

TEST_F(EmulatedGpu, GrowsAndRoundsToTheCpusBits) {
  for (const DType dtype : kFloats) {
    const auto bytes_after = [&](const Context& context) {
      Tables tables({{3, 40}},
                    {.optimizer = {.rule = "sgd", .lr = 0x1p-12}, .dtype = dtype, .seed = 5});
      tables.move_to(context);
      tables.grow(0, 50);
      tables.update(context, Array(DType::kFloat32, {1, 40}, Values(40, 1)),
                    {Ids{1, 2, 49}, Ids{0, 3}});
      tables.reset_rows(0, Ids{2});
      tables.move_to({});
      const View weights = tables.weights(0).view;
      return Bytes(weights.data(), weights.data() + (weights.size() * size_of(dtype)));
    };
    EXPECT_EQ(bytes_after(kEmulated), bytes_after({})) << name_of(dtype);
  }
}

TEST_F(EmulatedGpu, RefusesABatchOnAnotherDevice) {
  const Array out(DType::kFloat32, {1, 2});
  EXPECT_EQ(error_of([&] { two_tables(kEmulated).forward({}, {Ids{0, 0}, Ids{0, 1, 2}}, out); }),
            "ValueError: Tables.forward: the batch is on cpu, but the tables are on cuda:0");
}

}  // namespace
}  // namespace hotrow::test
