// Groups the ids of any number of tables by row, with one sort. A key numbers a row among those of
// all the tables. One team owns each run of equal keys, so there are no atomics.
#pragma once

#include "backend/cuda/launch.cuh"
#include "backend/cuda/sort.cuh"

namespace hotrow::cuda {

/// A table's gradient, to be grouped.
struct TableGradient {
  const RowAddends& gradient;
  std::int64_t height;
};

/// A table, as the kernels that follow the sort see it.
struct GroupedTable {
  std::int64_t first_key;
  std::int64_t width;
  const std::byte* addends;
  std::int64_t unit;  ///< Addend `n` starts at element `n * unit`
  const double* times;
  bool has_winners;
};

/// The ids of one row: sorted entries from `begin` to `end`.
struct Run {
  std::int64_t row;
  std::uint32_t begin;
  std::uint32_t end;
  std::uint32_t first_value;
  int table;
};

/// An entry's value is the number of its addend. Where bags need to know more than that of an id,
/// it is the id's position instead, and `addend_numbers` is not null.
class RowGroups {
 public:
  /// The gradients are all lists of ids, or all of one batch of bags. Padding and bad ids join no
  /// run. Their checks are adopted.
  RowGroups(const CudaBackend& device, std::span<const TableGradient> gradients);

  /// Whether all entries from `first` to `last`, inclusive, are of one run.
  __device__ bool is_within_run(std::int64_t first, std::int64_t last) const {
    const std::uint64_t key = sorted.key(first);
    return key == sorted.key(last) && key != no_key;
  }

  __device__ bool starts_run(std::int64_t entry) const {
    const std::uint64_t key = sorted.key(entry);
    const std::uint64_t before = sorted.key(entry > 0 ? entry - 1 : 0);
    return key != no_key && (entry == 0 || before != key || is_distinct);
  }

  /// The last table that starts at or before this key.
  __device__ int table_of(std::uint64_t key) const {
    const auto is_before = [&](std::int64_t t) {
      return static_cast<std::uint64_t>(tables[t].first_key) <= key;
    };
    return static_cast<int>(partition_point(1, tables.size, is_before)) - 1;
  }

  __device__ Run run_from(std::uint32_t begin) const {
    const std::uint64_t key = sorted.key(begin);
    const std::uint32_t value = sorted.value(begin);
    const auto same = [&](std::int64_t at) { return !is_distinct && sorted.key(at) == key; };
    const std::int64_t end = partition_point_near(begin + 1, begin + 1, sorted.count, same);
    const int table = table_of(key);
    return {static_cast<std::int64_t>(key) - tables[table].first_key, begin,
            static_cast<std::uint32_t>(end), value, table};
  }

  List<GroupedTable> tables;
  std::uint64_t no_key;  ///< Above every row's, so that entries without a row come last
  Keyed sorted;
  bool is_distinct;  ///< Then each entry is a run, and nothing was sorted
  std::int64_t widest = 0;

  const std::int64_t* addend_numbers = nullptr;
  const void* scales = nullptr;  ///< These two are as in `Addends`
  const std::int64_t* winners = nullptr;

 private:
  struct Layout;
  RowGroups(const CudaBackend& device, std::span<const TableGradient> gradients,
            const Layout& layout);
};

/// Fills in the keys and values of a batch of bags, and all that is known of each id. A table that
/// is not grouped has -1 as its first key.
void key_bags(const CudaBackend& device, const BagGradient& source,
              std::span<const std::int64_t> first_keys, RowGroups& groups);

/// For each entry, and for the end, the number of runs that start before it.
const std::uint32_t* rank_runs(const CudaBackend& device, const RowGroups& groups);

/// The rank of each table's first run, and then the number of all runs. It waits for the device.
std::vector<std::int64_t> first_ranks(const CudaBackend& device, const RowGroups& groups,
                                      const std::uint32_t* ranks);

/// A warp finds the runs that start in a tile of entries, and then splits into teams for them.
template <class Body>
struct VisitRuns {
  Body body;
  int tile;
  std::int64_t tiles;  ///< For each slab

  __device__ void operator()(std::int64_t item, Team warp) const {
    __shared__ Run found[kBlockThreads];
    Run* runs = found + (threadIdx.x - warp.lane);
    const RowGroups& groups = body.groups();
    const std::int64_t slab = item < tiles ? 0 : item / tiles;
    const auto entry = static_cast<std::uint32_t>(((item - (slab * tiles)) * tile) + warp.lane);
    const bool starts = warp.lane < tile && entry < groups.sorted.count && groups.starts_run(entry);
    const unsigned starters = warp.ballot(starts);
    int shift = 0;
    if (starts) {
      const Run run = groups.run_from(entry);
      runs[__popc(starters & ((1U << warp.lane) - 1))] = run;
      shift = team_shift(divide_up(groups.tables[run.table].width, Body::kColumns));
    }
    shift = warp.reduce(shift, [](int a, int b) { return a > b ? a : b; });
    warp.sync();
    for (int n = warp.lane >> shift; n < __popc(starters); n += kWarp >> shift) {
      body(runs[n], Team(shift), slab);
    }
    warp.sync();
  }
};

/// Calls `body(run, team, slab)` for each run of `body.groups()`, which the host can also call. A
/// team has a lane for each `Body::kColumns` of the row, up to a warp.
template <class Body>
void for_each_run(const CudaBackend& device, const Body& body, std::int64_t slabs = 1) {
  constexpr std::int64_t kWarpsToFillAGpu = 8192;
  const RowGroups& groups = body.groups();
  const int teams = kWarp >> team_shift(divide_up(groups.widest, Body::kColumns));
  const std::int64_t rounds = divide_up(slabs * groups.sorted.count, kWarpsToFillAGpu * teams);
  const auto tile = static_cast<int>(std::clamp<std::int64_t>(rounds * teams, 1, kWarp));
  const std::int64_t tiles = divide_up(groups.sorted.count, tile);
  for_each_team(device, slabs * tiles, kWarp, VisitRuns<Body>{body, tile, tiles});
}

}  // namespace hotrow::cuda
