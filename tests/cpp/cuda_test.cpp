// What only the CUDA back end does, on the emulator: late faults, no waiting, and graphs.
#include <bit>
#include <numeric>

#include "backend/cuda/devices.h"
#include "bag_support.h"
#include "emulator.h"
#include "ops/dense_gradient.h"
#include "ops/gpu_history.h"
#include "tables/caller_tables.h"
#include "tables/update.h"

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
  [[nodiscard]] int64_t blocks() const { return std::ssize(blocks_); }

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

TEST_F(EmulatedGpu, SkipsABadIdAndThrowsAtTheNextForwardCall) {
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
    const Values addends = random.values(std::ssize(ids), DType::kInt64);
    const Array sums(DType::kInt64, {3, 1});
    lookup_table_grad(kEmulated, Array(DType::kInt64, {std::ssize(ids), 1}, addends), ids, sums);
    EXPECT_EQ(sums.values(), reference::index_add<double>(Values(3), {1, 3, 1}, ids, addends));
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

TEST_F(EmulatedGpu, TakesTheStepThatFollowsABadForwardCall) {
  Tables tables = two_tables(kEmulated);
  const Ids ids{1, 3};
  const Ids offsets{0, 1, 2};
  const Array out(DType::kFloat32, {1, 2});
  tables.forward(kEmulated, {ids, offsets}, out);
  tables.update(kEmulated, Array(DType::kFloat32, {1, 2}, Values{1, 2}), {ids, offsets});
  EXPECT_EQ(recorded(), "IndexError: Tables.forward: ids[1] is 3, but table 1 has 3 rows");
  EXPECT_EQ(weights_of(tables), (Values{0, -1, 0, 0, 0}));
}

TEST_F(EmulatedGpu, NamesTheFaultThatTheCpuNames) {
  using Call = std::function<void(const Context&)>;
  for (const int64_t width : {0, 1, 8, 300}) {
    Ids ids(70, 1);
    ids[69] = ids[37] = 4;
    ids[41] = -2;
    const Array table(DType::kFloat32, {4, width}, Values(4 * width));
    const Array rows(DType::kFloat32, {70, width}, Values(70 * width));
    const Array pooled(DType::kFloat32, {10, width}, Values(10 * width));
    const Array each(DType::kFloat32, {10, 7});
    const Array moment(DType::kFloat32, {4}, Values(4));
    const Array packed(DType::kUInt8, {4, width + 8}, Values(4 * (width + 8)));
    const ConstView strided(table.data(), DType::kFloat32, {4, width}, {4, 16});
    const Bags bags{{ids.data(), {10, 7}}};
    Ids listed(70);
    const std::vector<Call> calls{
        [&](const Context& at) { lookup_table(at, table, ids, rows); },
        [&](const Context& at) { lookup_table(at, strided, ids, rows); },
        [&](const Context& at) { lookup_table(at, QuantizedTable{packed, 8}, ids, rows); },
        [&](const Context& at) { index_select(at, table, ids, 0, rows); },
        [&](const Context& at) { index_add(at, table, ids, rows, 0); },
        [&](const Context& at) {
          merge_rows(at, {ids, rows, 4}, listed, Array(DType::kFloat32, {70, width}));
        },
        [&](const Context& at) { rowwise_adagrad(at, table, moment, {ids, rows, 4}, {.lr = 1}); },
        [&](const Context& at) { embedding_bag(at, table, bags, pooled); },
        [&](const Context& at) {
          embedding_bag_grad(at, pooled, table, bags, Array(DType::kFloat32, {4, width}));
        },
        [&](const Context& at) { embedding_bag_weights_grad(at, pooled, table, bags, each); }};
    for (const Call& call : calls) {
      const std::string expected = error_of([&] { call({}); });
      EXPECT_NE(expected.find(" is 4, but "), std::string::npos) << expected;
      call(kEmulated);
      EXPECT_EQ(recorded(), expected) << "width " << width;
    }
  }
}

TEST_F(EmulatedGpu, FindsABadOffsetInAnyPartOfALongList) {
  const Array table(DType::kFloat32, {1, 1}, Values{1});
  for (const int64_t bags : {4094, 4095, 4096, 9000}) {
    for (const int64_t bad : {int64_t{0}, int64_t{4094}, bags}) {
      const Ids ids(bags);
      Ids offsets(bags + 1);
      std::iota(offsets.begin(), offsets.end(), 0);
      offsets[bad] -= 2;
      const Array out(DType::kFloat32, {bags, 1});
      const std::string expected = error_of([&] { embedding_bag({}, table, {ids, offsets}, out); });
      embedding_bag(kEmulated, table, {ids, offsets}, out);
      EXPECT_EQ(recorded(), expected);
      EXPECT_EQ(out.values(), Values(bags));
    }
  }
}

TEST_F(EmulatedGpu, SortsRowsBeyond32Bits) {
  const int64_t far = int64_t{1} << 40;
  Ids rows(4);
  const Array sums(DType::kFloat32, {4, 1}, Values(4));
  const Array addends(DType::kFloat32, {4, 1}, Values{1, 2, 4, 8});
  EXPECT_EQ(merge_rows(kEmulated, {Ids{far + 5, 5, far + 5, far}, addends, 2 * far}, rows, sums),
            3);
  EXPECT_EQ(rows, (Ids{5, far, far + 5, 0}));
  EXPECT_EQ(sums.values(), (Values{2, 8, 5, 0}));
}

/// Tables of width 4, a batch with one id of each for every sample, and the steps that the PyTorch
/// layers take on them. The tables' arrays lie end to end.
class ManyTables {
 public:
  ManyTables(int64_t tables, int64_t samples, const Context& context)
      : context_(context),
        features_(tables),
        ids_(Random().skewed_ids(tables * samples, kRows)),
        offsets_(ids_.size() + 1),
        weights_(DType::kFloat32, {tables, kRows, 4}, Values(tables * kRows * 4, 1)),
        moments_(DType::kFloat32, {tables, kRows, 1}, Values(tables * kRows)),
        sums_(DType::kFloat32, {tables, kRows, 4}),
        rows_(DType::kInt64, {tables, kRows, 1}),
        grad_(DType::kFloat32, {samples, tables * 4}) {
    std::iota(features_.begin(), features_.end(), 0);
    std::iota(offsets_.begin(), offsets_.end(), 0);
    for (const int64_t t : features_) {
      read_.push_back({part(weights_, t)});
      const TableState state{part(weights_, t),
                             part(moments_, t),
                             {nullptr, DType::kFloat64, {0}},
                             {nullptr, DType::kInt64, {0}}};
      trainees_.emplace_back(Trainee{check_, state, &optimizer_, {1, 0}});
    }
  }

  /// The pooled rows then serve as their own gradient.
  void forward() { BagBatch(check_, *device(), read_, features_, bags_, {}).pool(grad_); }

  void fused_update() {
    const BagUpdate batch{check_, read_, trainees_, features_, bags_, {}, grad_};
    update_tables(*device(), {&batch, 1});
  }

  void sparse_backward() {
    backward([&](const Backend& own, const BagAddends& addends) {
      for (const int64_t t : features_) {
        const Merged out{part(rows_, t).as<int64_t>(), part(sums_, t).data(), DType::kFloat32};
        merges_.push_back({addends.tables[t], kRows, always(out)});
      }
      own.merge_rows(merges_);
    });
  }

  void sparse_update(bool is_distinct) {
    std::vector<SparseUpdate> updates;
    for (const int64_t t : features_) {
      const SparseRows grad{{part(rows_, t).data(), DType::kInt64, {merges_[t].size}},
                            {part(sums_, t).data(), DType::kFloat32, {merges_[t].size, 4}},
                            kRows};
      if (const auto& trainee = trainees_[t]) updates.push_back({*trainee, grad, {}, is_distinct});
    }
    update_tables(*device(), {}, updates);
  }

  void dense_backward() {
    backward([&](const Backend& own, const BagAddends& addends) {
      std::vector<TableSum> sums;
      for (const int64_t t : features_)
        sums.push_back(dense_sum(addends.tables[t], part(sums_, t), false));
      own.sum_rows(sums);
    });
  }

  /// The tables take turns at each way of pooling, with and without padding.
  void mix_options() {
    for (const int64_t t : features_) {
      BagOptions own{.mode = std::array{Pooling::kSum, Pooling::kMean, Pooling::kMax}[t % 3]};
      if (t % 2 == 0) own.padding_idx = 19;
      read_[t].options = own;
    }
    for (int64_t& offset : offsets_) offset = offset == std::ssize(ids_) ? offset : offset / 3 * 3;
    const Values first = Random().values(std::ssize(features_) * kRows * 4, DType::kFloat32);
    std::ranges::transform(first, View(weights_).as<float>(),
                           [](double x) { return static_cast<float>(x); });
  }

  /// As separate layers would: a batch for each table, all in one step.
  void update_apart() {
    const int64_t samples = View(grad_).dim(0);
    const Ids first{0};
    std::vector<BagUpdate> batches;
    for (const int64_t t : features_) {
      const Bags bags{{ids_.data() + (t * samples), {samples, 1}}};
      const ConstView grad(grad_.data() + (t * 16), DType::kFloat32, {samples, 4},
                           View(grad_).strides());
      batches.push_back({check_, {&read_[t], 1}, {&trainees_[t], 1}, first, bags, {}, grad});
    }
    update_tables(*device(), batches);
  }

  [[nodiscard]] Values weights() const { return weights_.values(); }
  [[nodiscard]] Values dense_gradient() const { return sums_.values(); }
  [[nodiscard]] int64_t calls() const { return calls_; }

 private:
  static constexpr int64_t kRows = 20;

  static View part(const View& all, int64_t table) {
    return {all.data() + (table * all.strides()[0]), all.dtype(), {kRows, all.dim(2)}};
  }

  std::unique_ptr<const Backend> device() {
    ++calls_;
    return backend_for(context_);
  }

  void backward(const std::function<void(const Backend&, const BagAddends&)>& body) {
    const auto own = device();
    const ConstView grad = grad_;
    const BagBatch batch(check_, *own, read_, features_, bags_, {}, &grad);
    body(*own, batch.addends(batch.gradient(grad)));
  }

  Context context_;
  Checks check_{"step"};
  CheckedOptimizer optimizer_{check_, {.rule = "rowwise_adagrad"}};
  Ids features_;
  Ids ids_;
  Ids offsets_;
  Bags bags_{ids_, offsets_};
  Array weights_;
  Array moments_;
  Array sums_;
  Array rows_;
  Array grad_;
  std::vector<BagTable> read_;
  std::vector<std::optional<Trainee>> trainees_;
  std::vector<TableMerge> merges_;
  int64_t calls_ = 0;
};

TEST_F(EmulatedGpu, StepsOnManyTablesWithFewLaunchesAndABlockForEachCall) {
  // The layers also copy the ids and offsets. Tables of 2^32 rows in all need more passes of the
  // sort, with two launches each.
  constexpr int kCopies = 2;
  const auto check_step = [](int64_t tables, int most,
                             const std::function<void(ManyTables&)>& step) {
    Lender lender;
    ManyTables expected(tables, 33'000 / tables, {});
    ManyTables found(tables, 33'000 / tables, {.device = Device::kCuda, .workspace = &lender});
    const int before = emulator::launches();
    step(found);
    const int more_passes =
        4 - ((static_cast<int>(std::bit_width<std::uint64_t>(20 * tables)) + 7) / 8);
    EXPECT_LE(emulator::launches() - before + (2 * more_passes), most) << tables << " tables";
    if (std::getenv("HOTROW_CUDA_SEPARATE_SCRATCH") == nullptr) {
      EXPECT_EQ(lender.blocks(), found.calls());
    }
    step(expected);
    EXPECT_TRUE(close(found.weights(), expected.weights(), 1e-6));
    EXPECT_TRUE(close(found.dense_gradient(), expected.dense_gradient()));
  };
  for (const int64_t tables : {1, 26, 1000}) {
    check_step(tables, 25 - kCopies, [](ManyTables& all) {
      all.forward();
      all.fused_update();
    });
    check_step(tables, 40 - kCopies, [](ManyTables& all) {
      all.forward();
      all.sparse_backward();
      all.sparse_update(true);
    });
    check_step(tables, 25, [](ManyTables& all) {
      all.forward();
      all.dense_backward();
    });
  }
}

TEST_F(EmulatedGpu, CatchesUpManyTablesWithFewLaunchesAndABlockForEachCall) {
  for (const int64_t count : {1, 26, 200}) {
    const std::vector<TableSize> sizes(count, {20, 4});
    Tables expected(sizes, {.optimizer = {.rule = "adamw", .eps = 0.01, .weight_decay = 0.1}});
    Tables found(sizes, {.optimizer = {.rule = "adamw", .eps = 0.01, .weight_decay = 0.1}});
    found.move_to(kEmulated);
    Random random;
    for (int step = 0; step < 4; ++step) {
      const Ids ids = random.skewed_ids(count * 5, 20);
      const Bags bags{{ids.data(), {count * 5, 1}}};
      const Array out(DType::kFloat32, found.output_shape(bags));
      Lender lender;
      const Context context{.device = Device::kCuda, .workspace = &lender};
      const int before = emulator::launches();
      found.forward(context, bags, out);
      found.update(context, out, bags);
      EXPECT_LE(emulator::launches() - before, 25) << count << " tables";
      if (std::getenv("HOTROW_CUDA_SEPARATE_SCRATCH") == nullptr) {
        EXPECT_EQ(lender.blocks(), 2);
      }
      expected.update({}, out, bags);
    }
    EXPECT_TRUE(close(weights_of(found), weights_of(expected), 1e-5, 1e-7));
  }
}

TEST_F(EmulatedGpu, CatchesUpAcrossGrowthResetsAndMoves) {
  const auto weights_after = [](const Context& context) {
    Tables tables({{6, 3}, {4, 70}},
                  {.optimizer = {.rule = "adamw", .weight_decay = 0.5}, .features = {1, 0, 1}});
    Random random;
    const auto train = [&](const Context& at) {
      for (int step = 0; step < 3; ++step) {
        const Ids ids = random.ids(3, 4);
        const Array grad(DType::kFloat32, {1, 143}, random.values(143, DType::kFloat32));
        tables.update(at, grad, {{ids.data(), {3, 1}}});
      }
    };
    train({});
    tables.move_to(context);
    train(context);
    tables.grow(0, 40);
    tables.reset_rows(1, Ids{0, 3});
    train(context);
    tables.move_to({});
    train({});
    EXPECT_EQ(tables.step(), 12);
    return weights_of(tables);
  };
  EXPECT_TRUE(close(weights_after(kEmulated), weights_after({}), 1e-5, 1e-7));
}

TEST_F(EmulatedGpu, TakesARowWithABadGradientAsIdle) {
  const Optimizer rule{.rule = "adamw", .weight_decay = 0.1};
  Tables expected = two_tables({}, rule);
  Tables found = two_tables(kEmulated, rule);
  const Array grad(DType::kFloat32, {1, 2}, Values{1, 2});
  expected.update({}, grad, {Ids{1, 2}, Ids{0, 1, 2}});
  found.update(kEmulated, grad, {Ids{1, 2}, Ids{0, 1, 2}});
  for (int step = 0; step < 3; ++step) expected.update({}, grad, {Ids{}, Ids{0, 0, 0}});
  found.update(kEmulated, grad, {Ids{kMost, -1}, Ids{0, 1, 2}});
  EXPECT_NE(recorded().find("ids[0] is 922"), std::string::npos);
  found.update(kEmulated, grad, {Ids{1, 2}, Ids{0, 7, 2}});
  EXPECT_NE(recorded().find("offsets["), std::string::npos);
  found.update(kEmulated, Array(DType::kFloat32, {1, 2}, Values(2, kNan)),
               {Ids{1, 2}, Ids{0, 1, 2}});
  EXPECT_NE(recorded().find("is nan"), std::string::npos);
  EXPECT_TRUE(close(weights_of(found), weights_of(expected), 1e-6));
}

TEST_F(EmulatedGpu, CatchesUpACallersTableWhoseMomentsLieApart) {
  constexpr int64_t kRows = 20;
  const Checks check("step");
  const CheckedOptimizer rule(check, {.rule = "adamw", .eps = 0.01, .weight_decay = 0.1});
  for (const int64_t width : {3, 8}) {
    Tables expected({{kRows, width}}, {.optimizer = rule.settings()});
    const Array weights(DType::kFloat32, {kRows, width}, weights_of(expected));
    const Array first(DType::kFloat32, {kRows, width}, Values(kRows * width));
    const Array second(DType::kFloat32, {kRows, width}, Values(kRows * width));
    TableState state{.weights = weights,
                     .moments = first,
                     .counter = {nullptr, DType::kFloat64, {0}},
                     .prev_iter = {nullptr, DType::kInt64, {0}},
                     .second_moments = View(second)};
    std::vector<std::int32_t> stamps(kRows);
    StampedRows stamped{rule.moving_rows(check, state), kRows, stamps.data()};
    state.stamped = &stamped;
    GpuHistory history(backend_for(kEmulated)->allocate_lasting(GpuHistory::bytes()), true);
    const BagTable lagging{.view = weights, .stamped = &stamped};
    Random random;
    for (int64_t step = 1; step <= 12; ++step) {
      const Ids ids = random.ids(2, kRows);
      const Bags bags{{ids.data(), {2, 1}}};
      const Array grad(DType::kFloat32, {2, width}, random.values(2 * width, DType::kFloat32));
      const Array rows(DType::kFloat32, {2, width});
      expected.forward({}, bags, rows);
      const Array found(DType::kFloat32, {2, width});
      // By turns the rows catch up in a look-up, in bags beside a table that does not lag, and in
      // the update itself.
      if (step % 3 == 0) look_up_current(check, kEmulated, lagging, ids, found);
      if (step % 3 == 1) {
        const Ids both{0, 1, ids[0], ids[1]};
        const std::array<BagTable, 2> tables{BagTable{{nullptr, DType::kFloat32, {2, 0}}}, lagging};
        pool_tables({check, kEmulated, tables, Ids{0, 1}, {{both.data(), {4, 1}}}, {}},
                    DType::kFloat32, found);
      }
      if (step % 3 != 2) {
        EXPECT_TRUE(close(found.values(), rows.values(), 1e-5, 1e-7)) << "step " << step;
      }
      expected.update({}, grad, bags);
      const auto gpu = backend_for(kEmulated);
      const SparseUpdate update{{check, state, &rule, {step, 0}}, {ids, grad, kRows}};
      history.reserve_step(*gpu);
      update_tables(*gpu, {}, {&update, 1});
      history.count_step(*gpu, rule.idle(step), std::array{&stamped});
    }
    cuda::run_now(kEmulated, [&](const Backend& gpu) { gpu.catch_up({&stamped, 1}, nullptr); });
    EXPECT_TRUE(close(weights.values(), weights_of(expected), 1e-5, 1e-7));
  }
}

TEST_F(EmulatedGpu, RefusesToCaptureRowsThatCatchUp) {
  Tables tables = two_tables(kEmulated, {.rule = "adamw"});
  const Array grad(DType::kFloat32, {1, 2}, Values{1, 2});
  Lender lender;
  const Context context{.device = Device::kCuda, .workspace = &lender};
  std::string error;
  emulator::capture(
      [&] { error = error_of([&] { tables.update(context, grad, {Ids{0, 0}, Ids{0, 1, 2}}); }); });
  EXPECT_NE(error.find("which a CUDA graph cannot replay"), std::string::npos) << error;
  EXPECT_EQ(tables.step(), 0);
}

TEST_F(EmulatedGpu, PoolsAndTrainsEachTableInItsOwnWay) {
  Lender lender;
  ManyTables expected(6, 200, {});
  ManyTables found(6, 200, {.device = Device::kCuda, .workspace = &lender});
  for (ManyTables* all : {&expected, &found}) {
    all->mix_options();
    all->forward();
    all->dense_backward();
    all->fused_update();
    all->update_apart();
  }
  EXPECT_TRUE(close(found.dense_gradient(), expected.dense_gradient(), 1e-5, 1e-5));
  EXPECT_TRUE(close(found.weights(), expected.weights(), 1e-5, 1e-6));
}

TEST_F(EmulatedGpu, ReplaysTheLongListsOfManyTables) {
  Lender lender;
  ManyTables expected(100, 3, {});
  ManyTables found(100, 3, {.device = Device::kCuda, .workspace = &lender});
  const auto step = [](ManyTables& all) {
    all.forward();
    all.fused_update();
  };
  const auto replay = emulator::capture([&] { step(found); });
  for (int round = 0; round < 2; ++round) {
    replay();
    ManyTables other(90, 1, kEmulated);  // Its lists go through pinned memory
    step(other);
    other.sparse_backward();
    other.sparse_update(false);
    step(expected);
  }
  EXPECT_TRUE(close(found.weights(), expected.weights(), 1e-6));
}

TEST_F(EmulatedGpu, MakesAContextOnlyOnTheGpuThatItUses) {
  const Context second{.device = Device::kCuda, .device_index = 1};
  std::optional tables = two_tables(second);
  emulator::forget_contexts();
  tables->forward(second, {Ids{0, 0}, Ids{0, 1, 2}}, Array(DType::kFloat32, {1, 2}));
  tables.reset();
  EXPECT_EQ(emulator::contexts(), 0b10U);
  EXPECT_EQ(cuda::current_device(), 0);
}

TEST_F(EmulatedGpu, RefusesABatchOnAnotherDevice) {
  const Array out(DType::kFloat32, {1, 2});
  EXPECT_EQ(error_of([&] { two_tables(kEmulated).forward({}, {Ids{0, 0}, Ids{0, 1, 2}}, out); }),
            "ValueError: Tables.forward: the batch is on cpu, but the tables are on cuda:0");
}

}  // namespace
}  // namespace hotrow::test
