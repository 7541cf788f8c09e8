// The vocabularies' hash table, against a map.
#include "tables/vocabulary/probe_table.h"

#include <map>

#include "support.h"

namespace hotrow::test {
namespace {

struct Entry {
  std::uint64_t key;
  int64_t value;
  [[nodiscard]] bool used() const { return value != 0; }
};

/// Adds keys whose hashes are `least_hash` or more, growing the table by steps of every size.
void expect_keys_outlast_growth(int seed, std::size_t keys, std::uint64_t least_hash, Pages pages) {
  std::mt19937_64 random(seed);
  ProbeTable<Entry> table(16, pages);
  std::map<std::uint64_t, int64_t> expected;
  while (expected.size() < keys) {
    const std::size_t size = expected.size() + 1 + (random() % (1 + expected.size()));
    table.reserve(static_cast<int64_t>(size), seed % 2 == 0 ? kMost : 0);
    for (const auto& [key, value] : expected) ASSERT_EQ(table.find(key).value, value) << seed;
    int64_t held = 0;
    table.for_each([&](const Entry&) { ++held; });
    ASSERT_EQ(held, std::ssize(expected)) << seed;
    ASSERT_EQ(table.size(), held) << seed;
    while (expected.size() < size) {
      const std::uint64_t key = random();
      const auto value = std::ssize(expected) + 1;
      if (mix64(key) >= least_hash && expected.emplace(key, value).second)
        table.insert({key, value});
    }
  }
}

TEST(ProbeTable, KeepsItsKeysAsItGrows) {
  for (int seed = 0; seed < 200; ++seed) expect_keys_outlast_growth(seed, 100, 0, Pages::kHuge);
}

TEST(ProbeTable, KeepsKeysThatRanPastTheEnd) {
  for (int seed = 0; seed < 200; ++seed)
    expect_keys_outlast_growth(seed, 100, ~0ULL << (59 + (seed % 5)), Pages::kHuge);
}

TEST(ProbeTable, KeepsManyKeysOnEitherSizeOfPage) {
  for (const Pages pages : {Pages::kHuge, Pages::kSmallAtFirst})
    expect_keys_outlast_growth(0, 200'000, 0, pages);
}

}  // namespace
}  // namespace hotrow::test
