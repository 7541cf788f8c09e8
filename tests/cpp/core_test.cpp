// Shapes, views, hashes and threads.
#include <atomic>
#include <fstream>
#include <stdexcept>

#include "common/hash.h"
#include "runtime/cpu_quota.h"
#include "runtime/parallel.h"
#include "support.h"

namespace hotrow::test {
namespace {

TEST(Shape, RefusesSizesThatCannotExist) {
  EXPECT_EQ(Shape({1L << 31, 1L << 31}).size(), 1L << 62);
  EXPECT_THROW((void)Shape({1L << 32, 1L << 31}).size(), ValueError);
  EXPECT_THROW((void)Shape({2, -1}).size(), ValueError);
  EXPECT_THROW((void)Shape(Ids(Shape::kMaxRank, 1)).append(1), ValueError);
}

TEST(View, DescribesAContainer) {
  std::vector<std::uint16_t> values(6);
  EXPECT_EQ(describe(View(values).dtype(), View(values).shape()), "uint16 [6]");
  EXPECT_EQ(to_string(ConstView(values.data(), {2, 3}).strides()), "[6, 2]");
  static_assert(!std::is_constructible_v<View, const std::vector<float>&>);
  static_assert(!std::is_constructible_v<View, ConstView>);
}

TEST(View, MayBeEmptyButNotOfAnyExtents) {
  const View vast(nullptr, DType::kFloat32, {0, kMost}, {0, 0});
  EXPECT_EQ(error_of([&] { lookup_table({}, vast, Ids{}, vast); }),
            "ValueError: lookup_table: out has shape [0, 9223372036854775807], but its extents "
            "other than 0 must multiply to 2^56 at most");
}

TEST(Context, RefusesADeviceThatIsNotThere) {
  const Array table(DType::kFloat32, {1, 1});
  const Array out(DType::kFloat32, {1, 1});
  EXPECT_THROW(lookup_table({Device::kCuda, 99}, table, Ids{0}, out), ValueError);
}

// The answers are those of the xxHash library.
TEST(Hash, IsXxh64) {
  struct Answer {
    std::size_t size;
    std::uint64_t seed, hash;
  };
  const std::vector<Answer> answers{
      {0, 0, 0xEF46DB3751D8E999},           {1, 0, 0x8A4127811B21E730},
      {3, 1, 0x9A065AB0264D7748},           {4, 0, 0x22EDA2CF6AF4C124},
      {7, 0, 0x34084D91A233A751},           {8, 0, 0xC6F1803A5E0B3222},
      {15, 42, 0x9B6BABF7E6B1ED09},         {31, 0, 0x6AB1C40E29F50073},
      {32, 0, 0x5A0756FBE9ECD3D1},          {33, 42, 0xDEE66E13FAD7FE87},
      {63, 0, 0x10DD94885C71894A},          {64, 1, 0x6049244348D73C64},
      {200, 2654435761, 0x08A79EABDD0A3501}};
  Values bytes(200);
  for (int i = 0; i < 200; ++i) bytes[i] = ((i * 7) + 1) % 256;
  const Array data(DType::kUInt8, {200}, bytes, 3);
  for (const auto& [size, seed, hash] : answers) {
    EXPECT_EQ(xxh64(data.data(), size, seed), hash) << size << " bytes";
  }
}

TEST(Hash, MixesAsSplitMix64) {
  EXPECT_EQ(mix64(0, 0), 0xE220A8397B1DCDAFU);
  EXPECT_EQ(mix64(0, 1), 0x6E789E6AA1B965F4U);
}

TEST(Parallel, VisitsEachItemOnce) {
  at_each_thread_count([] {
    for (const int count : {0, 1, 2, 39, 40, 41, 10'007}) {
      std::vector<std::atomic<int>> visits(count);
      parallel_for(count, 1, [&](int64_t begin, int64_t end) {
        for (int64_t i = begin; i < end; ++i) ++visits[i];
      });
      EXPECT_EQ(std::count(visits.begin(), visits.end(), 1), count);
    }
  });
}

TEST(Parallel, PassesOnAnException) {
  const auto fail_once = [](int64_t task, int) {
    if (task == 7) throw std::length_error("task 7");
  };
  EXPECT_THROW(parallel_tasks(20, 3, fail_once), std::length_error);
}

TEST(Parallel, KeepsSmallAndNestedJobsOnOneThread) {
  at_each_thread_count([] {
    EXPECT_EQ(worker_count(100, 1000), 1);
    EXPECT_EQ(worker_count(1'000'000, 1000), get_num_threads());
    parallel_tasks(4, get_num_threads(), [](int64_t, int) { EXPECT_EQ(worker_count(1000, 1), 1); });
  });
}

TEST(CpuQuota, IsTheLeastOnTheWayToTheOwnGroup) {
  const auto root = std::filesystem::temp_directory_path() / ("hotrow-" + std::to_string(getpid()));
  const auto write = [&](const char* name, const char* text) {
    std::filesystem::create_directories((root / name).parent_path());
    std::ofstream(root / name) << text;
  };
  EXPECT_EQ(cpu_quota(root), std::nullopt);
  write("proc/self/cgroup", "0::/pod/job\n");
  write("sys/fs/cgroup/pod/job/cpu.max", "max 100000\n");
  EXPECT_EQ(cpu_quota(root), std::nullopt);
  write("sys/fs/cgroup/cpu.max", "800000 100000\n");
  EXPECT_EQ(cpu_quota(root), 8);
  write("sys/fs/cgroup/pod/cpu.max", "250000 100000\n");
  EXPECT_EQ(cpu_quota(root), 3);
  write("proc/self/cgroup", "5:cpuset:/pod\n4:cpu,cpuacct:/job\n");
  write("sys/fs/cgroup/cpu/cpu.cfs_quota_us", "-1\n");
  write("sys/fs/cgroup/cpu/job/cpu.cfs_quota_us", "500000\n");
  write("sys/fs/cgroup/cpu/job/cpu.cfs_period_us", "100000\n");
  EXPECT_EQ(cpu_quota(root), 5);
  std::filesystem::remove_all(root);
}

}  // namespace
}  // namespace hotrow::test
