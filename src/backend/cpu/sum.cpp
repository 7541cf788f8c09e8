#include <vector>

#include "backend/cpu/packing.h"
#include "backend/cpu/row_tasks.h"
#include "backend/cpu/sorted_groups.h"

namespace hotrow::cpu {
namespace {

/// Threads take whole slabs if there are enough, and else a share of the rows of each.
void add_unsorted(const Slabs& target, const RowAddends& gradient, int workers) {
  const auto kernel = kernels().add_rows;
  const std::int64_t* ids = gradient.ids.data();
  const std::int64_t count = std::ssize(gradient.ids);
  const std::int64_t row_bytes = gradient.addends.width * size_of(target.dtype);
  const auto add_slabs = [&](std::int64_t begin, std::int64_t end, Share share) {
    Addends addends = gradient.addends;
    for (std::int64_t slab = begin; slab < end; ++slab) {
      addends.data = gradient.addends.data + (slab * count * row_bytes);
      kernel(ids, count, share, addends, target.data + (slab * target.size * row_bytes));
    }
  };
  if (target.outer >= workers) {
    parallel_ranges(target.outer, workers,
                    [&](auto begin, auto end, int) { add_slabs(begin, end, {}); });
    return;
  }
  // Neighbours stay together, so that threads seldom write the same pair of cache lines.
  const int shift = bits_for(((2 * kCacheLine) - 1) / row_bytes);
  const auto shares = static_cast<std::uint16_t>(std::min(workers, 255));
  const Scratch<std::uint8_t> scratch(count + 64);
  std::uint8_t* owners = scratch.data();
  std::fill_n(owners + count, 64, shares);
  parallel_ranges(count, workers, [=](std::int64_t begin, std::int64_t end, int) {
    std::transform(ids + begin, ids + end, owners + begin, [=](std::int64_t id) {
      return (((static_cast<std::uint32_t>(id >> shift) * 0x9E3779B1U) >> 16) * shares) >> 16;
    });
  });
  parallel_tasks(shares, shares, [&](std::int64_t owner, int) {
    add_slabs(0, target.outer, {owners, static_cast<std::uint8_t>(owner)});
  });
}

void sum_one(const Slabs& target, const RowAddends& gradient, Start start) {
  const Addends& addends = gradient.addends;
  const std::int64_t count = std::ssize(gradient.ids);
  if (count == 0 || addends.width == 0 || target.outer == 0) return;
  const std::int64_t row_bytes = addends.width * size_of(target.dtype);
  const int workers = worker_count(target.outer * count, row_grain(row_bytes));
  if (start == Start::kTarget && size_of(target.dtype) >= 4 && addends.offsets == nullptr &&
      gradient.skip == kNoId) {
    add_unsorted(target, gradient, workers);
    return;
  }
  const SortedGroups grouped(gradient, target.size);
  const auto kernel = kernels().sum_groups;
  const SumInto into = start == Start::kTarget ? SumInto::kAddToRows : SumInto::kSetRows;
  const auto sum_slab = [&](std::int64_t slab, std::int64_t first, std::int64_t last) {
    Addends slab_addends = addends;
    slab_addends.data += slab * count * addends.width * size_of(addends.dtype);
    kernel(grouped.groups(), first, last, slab_addends, into,
           target.data + (slab * target.size * row_bytes), target.dtype);
  };

  if (target.outer >= std::int64_t{4} * workers) {
    parallel_ranges(target.outer, workers, [&](auto begin, auto end, int) {
      for (auto slab = begin; slab < end; ++slab) sum_slab(slab, 0, grouped.groups().count);
    });
    return;
  }
  grouped.for_each_range(workers, [&](auto first, auto last, int) {
    for (std::int64_t slab = 0; slab < target.outer; ++slab) sum_slab(slab, first, last);
  });
}

}  // namespace

void CpuBackend::sum_rows(std::span<const TableSum> tables) const {
  std::vector<const Slabs*> targets;
  std::vector<TableGradient> gradients;
  for (const auto& [target, gradient, start] : tables) {
    if (start == Start::kUnset) zero({target.data, DType::kUInt8, {target.bytes()}});
    // Rows that start at zero may lie on fresh pages, which are best first touched in order.
    if (start == Start::kUnset && target.outer == 1) {
      targets.push_back(&target);
      gradients.push_back({&gradient, target.size});
    } else {
      sum_one(target, gradient, start);
    }
  }
  const auto kernel = kernels().sum_groups;
  visit_rows(gradients, workers_for(gradients), [&](auto table, auto& groups, auto& addends, int) {
    kernel(groups, 0, groups.count, addends, SumInto::kSetRows, targets[table]->data,
           targets[table]->dtype);
  });
}

}  // namespace hotrow::cpu
