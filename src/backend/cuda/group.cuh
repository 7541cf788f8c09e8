// Groups ids by row. The team at the start of each run owns that row, so there are no atomics.
#pragma once

#include "backend/cuda/launch.cuh"
#include "backend/cuda/radix.h"

namespace hotrow::cuda {

/// The ids that belong to one table.
struct IdRange {
  std::int64_t first;
  std::int64_t height;
  std::int64_t width;
};

/// The ids of one row: sorted entries from `begin` to `end`.
struct Run {
  std::int64_t begin;
  std::int64_t end;
  std::int64_t table;
  std::int64_t row;
};

class RowGroups {
 public:
  /// `tables` rise. An id that is in none of them, or is `skip`, joins no run.
  RowGroups(const CudaBackend& device, Ids ids, std::span<const IdRange> tables,
            std::int64_t skip = kNoId);

  /// Whether all entries from `first` to `last`, inclusive, are of one run.
  __device__ bool is_within_run(std::int64_t first, std::int64_t last) const {
    return sorted.keys[first] != no_key && sorted.keys[first] == sorted.keys[last];
  }

  __device__ bool starts_run(std::int64_t entry) const {
    const std::uint64_t key = sorted.keys[entry];
    return key != no_key && (entry == 0 || sorted.keys[entry - 1] != key);
  }

  /// The last table that starts at or before this id, or else the first.
  __device__ std::int64_t table_of(std::int64_t id) const {
    return partition_point(1, ranges.size, [&](std::int64_t t) { return ranges[t].first <= id; }) -
           1;
  }

  __device__ std::int64_t table_at(std::int64_t entry) const {
    return table_of(static_cast<std::int64_t>(sorted.keys[entry]));
  }

  __device__ Run run_from(std::int64_t begin) const {
    const std::uint64_t key = sorted.keys[begin];
    const auto same = [&](std::int64_t at) { return at < sorted.count && sorted.keys[at] == key; };
    // Most runs are short, so the search starts small.
    std::int64_t reach = 1;
    while (same(begin + reach)) reach *= 2;
    const std::int64_t table = table_at(begin);
    return {begin, partition_point(begin + (reach / 2) + 1, begin + reach, same), table,
            static_cast<std::int64_t>(key) - ranges[table].first};
  }

  List<IdRange> ranges;
  std::uint64_t no_key;  ///< Above every id, so that entries without a row come last
  Keyed sorted;
};

/// The first entries of all runs, table by table.
struct RunStarts {
  /// Waits for the device.
  RunStarts(const CudaBackend& device, const RowGroups& groups);

  const std::uint32_t* entries;
  std::vector<std::int64_t> bounds;  ///< Table `t` has those from `bounds[t]` to `bounds[t + 1]`
};

/// How many of the leading jobs share one list of ids, and so one sort.
template <class Job>
std::size_t sharing_ids(std::span<Job> jobs) {
  const std::int64_t* offsets = jobs.front().gradient.terms.offsets;
  std::size_t count = 1;
  while (offsets != nullptr && count < jobs.size() &&
         jobs[count].gradient.terms.offsets == offsets) {
    ++count;
  }
  return count;
}

template <class Job>
RowGroups group_ids_of(const CudaBackend& device, std::span<Job> jobs) {
  std::vector<IdRange> ranges;
  for (const Job& job : jobs) {
    ranges.push_back({job.gradient.first_id, job.height, job.gradient.terms.width});
  }
  return {device, jobs.front().gradient.ids, ranges, jobs.front().gradient.skip};
}

}  // namespace hotrow::cuda
