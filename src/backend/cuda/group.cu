#include "backend/cuda/group.cuh"

namespace hotrow::cuda {
namespace {

struct KeyIds {
  RowGroups groups;
  const std::int64_t* ids;
  std::int64_t skip;

  __device__ void operator()(std::int64_t at) const {
    const std::int64_t id = ids[at];
    const IdRange& range = groups.ranges[groups.table_of(id)];
    const bool has_row = id != skip && id >= range.first && id - range.first < range.height;
    groups.sorted.keys[at] = has_row ? id : groups.no_key;
    groups.sorted.positions[at] = static_cast<std::uint32_t>(at);
  }
};

template <class ClassOf>
struct KeyClasses {
  ClassOf class_of;
  Keyed keyed;

  __device__ void operator()(std::int64_t at) const {
    keyed.keys[at] = class_of(at);
    keyed.positions[at] = static_cast<std::uint32_t>(at);
  }
};

struct FindBounds {
  Keyed sorted;
  std::int64_t* bounds;

  __device__ void operator()(std::int64_t number) const {
    bounds[number] = partition_point(0, sorted.count, [&](std::int64_t at) {
      return sorted.keys[at] < static_cast<std::uint64_t>(number);
    });
  }
};

/// Sorts `count` positions by their class, and waits to learn where each class starts. The last
/// class, `bounds.size() - 1`, is for those that are not wanted.
template <class ClassOf>
const std::uint32_t* classify(const CudaBackend& device, std::int64_t count,
                              const ClassOf& class_of, std::span<std::int64_t> bounds) {
  Keyed keyed(device, count);
  for_each(device, count, KeyClasses<ClassOf>{class_of, keyed});
  keyed.sort(device, bounds.size() - 1);
  auto* found = device.scratch<std::int64_t>(std::ssize(bounds));
  for_each(device, std::ssize(bounds), FindBounds{keyed, found});
  device.transfer(bounds.data(), found, std::ssize(bounds) * 8);
  return keyed.positions;
}

struct TableOfRun {
  RowGroups groups;

  __device__ std::int64_t operator()(std::int64_t entry) const {
    return groups.starts_run(entry) ? groups.table_at(entry) : groups.ranges.size;
  }
};

struct IsSkipped {
  const std::int64_t* ids;
  std::int64_t skip;
  std::int64_t limit;

  __device__ std::int64_t operator()(std::int64_t at) const {
    return ids[at] == skip || !is_below(ids[at], limit) ? 1 : 0;
  }
};

struct WidenPositions {
  const std::uint32_t* from;
  std::int64_t* to;

  __device__ void operator()(std::int64_t at) const { to[at] = from[at]; }
};

}  // namespace

RowGroups::RowGroups(const CudaBackend& device, Ids ids, std::span<const IdRange> tables,
                     std::int64_t skip)
    : ranges(device, tables),
      no_key(tables.back().first + tables.back().height),
      sorted(device, std::ssize(ids)) {
  for_each(device, sorted.count, KeyIds{*this, ids.data(), skip});
  sorted.sort(device, no_key);
}

RunStarts::RunStarts(const CudaBackend& device, const RowGroups& groups)
    : bounds(groups.ranges.size + 1) {
  entries = classify(device, groups.sorted.count, TableOfRun{groups}, bounds);
}

std::int64_t CudaBackend::positions_without(Ids ids, std::int64_t skip, std::int64_t limit,
                                            std::int64_t* positions) const {
  std::int64_t bounds[2] = {};
  const auto* kept = classify(*this, std::ssize(ids), IsSkipped{ids.data(), skip, limit}, bounds);
  for_each(*this, bounds[1], WidenPositions{kept, positions});
  return bounds[1];
}

}  // namespace hotrow::cuda
