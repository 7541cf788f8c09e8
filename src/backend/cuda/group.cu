#include "backend/cuda/group.cuh"

#include "backend/cuda/report.cuh"

namespace hotrow::cuda {
namespace {

/// One table's list of ids.
struct IdList {
  const std::int64_t* ids;
  std::int64_t first_entry;
  std::int64_t first_key;
  std::int64_t height;
  std::int64_t skip;
  Reporter reporter;
};

struct KeyLists {
  List<IdList> lists;
  Keyed keyed;
  std::uint64_t no_key;

  __device__ void operator()(std::int64_t entry) const {
    const auto is_before = [&](std::int64_t n) { return lists[n].first_entry <= entry; };
    const IdList& list = lists[partition_point(1, lists.size, is_before) - 1];
    const std::int64_t at = entry - list.first_entry;
    const std::int64_t id = list.ids[at];
    const bool is_good = is_below(id, list.height);
    keyed.put(entry, is_good && id != list.skip ? list.first_key + id : no_key,
              static_cast<std::uint32_t>(at));
    if (!is_good) report_ids(list.reporter, list.ids, at, at + 1, list.height);
  }
};

template <class Holds>
struct Mark {
  Holds holds;
  std::int64_t count;
  std::uint32_t* marks;

  __device__ void operator()(std::int64_t at) const { marks[at] = at < count && holds(at) ? 1 : 0; }
};

/// For each of `count` positions, and for the end, at how many earlier ones `holds` is true.
template <class Holds>
const std::uint32_t* rank(const CudaBackend& device, std::uint32_t count, const Holds& holds) {
  auto* ranks = device.scratch<std::uint32_t>(count + 1);
  for_each(device, count + 1, Mark<Holds>{holds, count, ranks});
  exclusive_sum(device, ranks, count + 1);
  return ranks;
}

struct StartsRun {
  RowGroups groups;

  __device__ bool operator()(std::int64_t entry) const { return groups.starts_run(entry); }
};

struct FindFirstRanks {
  RowGroups groups;
  const std::uint32_t* ranks;
  std::int64_t* out;

  __device__ void operator()(std::int64_t t) const {
    const std::uint64_t first = t < groups.tables.size ? groups.tables[t].first_key : groups.no_key;
    out[t] = ranks[partition_point(0, groups.sorted.count,
                                   [&](std::int64_t at) { return groups.sorted.key(at) < first; })];
  }
};

struct IsKept {
  const std::int64_t* ids;
  std::int64_t skip;
  std::int64_t limit;

  __device__ bool operator()(std::int64_t at) const {
    return ids[at] != skip && is_below(ids[at], limit);
  }
};

struct ListRanked {
  const std::uint32_t* ranks;
  std::int64_t* positions;

  __device__ void operator()(std::int64_t at) const {
    if (ranks[at] != ranks[at + 1]) positions[ranks[at]] = at;
  }
};

}  // namespace

/// Where each table lies among the keys. One without ids takes none.
struct RowGroups::Layout {
  explicit Layout(std::span<const TableGradient> gradients) {
    for (const auto& [gradient, height] : gradients) {
      const Addends& addends = gradient.addends;
      const std::int64_t unit = gradient.bags != nullptr ? addends.offset_unit : addends.width;
      tables.push_back(
          {keys, addends.width, addends.data, unit, addends.times, gradient.is_maximum});
      if (gradient.ids.empty()) continue;
      keys += height;
      bags = gradient.bags;
      entries = std::ssize(gradient.ids) + (bags != nullptr ? 0 : entries);
      is_distinct = is_distinct && gradient.is_distinct;
    }
  }

  std::vector<GroupedTable> tables;
  const BagGradient* bags = nullptr;
  std::int64_t keys = 0;
  std::int64_t entries = 0;
  bool is_distinct = true;
};

RowGroups::RowGroups(const CudaBackend& device, std::span<const TableGradient> gradients)
    : RowGroups(device, gradients, Layout(gradients)) {}

RowGroups::RowGroups(const CudaBackend& device, std::span<const TableGradient> gradients,
                     const Layout& layout)
    : tables(device, layout.tables),
      no_key(layout.keys),
      sorted(device, layout.entries, no_key),
      is_distinct(layout.is_distinct) {
  std::vector<IdList> lists;
  std::vector<std::int64_t> first_keys(layout.bags != nullptr ? layout.bags->tables : 0, -1);
  for (std::int64_t t = 0, entries = 0; const auto& [gradient, height] : gradients) {
    const std::int64_t first_key = layout.tables[t++].first_key;
    if (gradient.ids.empty()) continue;
    widest = std::max(widest, gradient.addends.width);
    if (layout.bags != nullptr) {
      first_keys[gradient.table] = first_key;
    } else {
      lists.push_back({gradient.ids.data(), entries, first_key, height, gradient.skip,
                       device.checks().adopt_ids(gradient.ids.data(), height)});
      entries += std::ssize(gradient.ids);
    }
  }
  if (layout.bags != nullptr) {
    key_bags(device, *layout.bags, first_keys, *this);
  } else {
    for_each(device, sorted.count, KeyLists{{device, lists}, sorted, no_key});
  }
  if (!is_distinct) sorted.sort(device);
}

const std::uint32_t* rank_runs(const CudaBackend& device, const RowGroups& groups) {
  return rank(device, groups.sorted.count, StartsRun{groups});
}

std::vector<std::int64_t> first_ranks(const CudaBackend& device, const RowGroups& groups,
                                      const std::uint32_t* ranks) {
  std::vector<std::int64_t> firsts(groups.tables.size + 1);
  auto* found = device.scratch<std::int64_t>(std::ssize(firsts));
  for_each(device, std::ssize(firsts), FindFirstRanks{groups, ranks, found});
  device.transfer(firsts.data(), found, std::ssize(firsts) * 8);
  return firsts;
}

std::int64_t CudaBackend::positions_without(Ids ids, std::int64_t skip, std::int64_t limit,
                                            std::int64_t* positions) const {
  checks_.run();
  const std::uint32_t count = checked_count(std::ssize(ids));
  const std::uint32_t* ranks = rank(*this, count, IsKept{ids.data(), skip, limit});
  for_each(*this, count, ListRanked{ranks, positions});
  std::uint32_t kept = 0;
  transfer(&kept, ranks + count, sizeof(kept));
  return kept;
}

}  // namespace hotrow::cuda
