#include "backend/cpu/group.h"

namespace hotrow::cpu {

void CpuBackend::sum_rows(const Slabs& target, Ids ids, std::int64_t skip, const Terms& terms,
                          Start start) const {
  if (ids.empty() || terms.width == 0 || target.outer == 0) return;
  const RowGroups grouped(ids, target.size, skip);
  const auto kernel = kernels().sum_groups;
  const std::int64_t row_bytes = terms.width * size_of(terms.dtype);
  const SumInto into = start == Start::kTarget ? SumInto::kAddToRows : SumInto::kSetRows;
  const int workers = worker_count(target.outer * std::ssize(ids), row_grain(row_bytes));
  const auto sum_slab = [&](std::int64_t slab, std::int64_t first, std::int64_t last) {
    Terms slab_terms = terms;
    slab_terms.data += slab * std::ssize(ids) * row_bytes;
    kernel(grouped.groups(), first, last, slab_terms, into,
           target.data + (slab * target.size * row_bytes));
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

std::int64_t CpuBackend::merge_rows(Ids ids, std::int64_t height, std::int64_t skip,
                                    const Terms& terms, std::int64_t* rows, std::byte* sums) const {
  const RowGroups grouped(ids, height, skip);
  const Groups& groups = grouped.groups();
  const auto kernel = kernels().sum_groups;
  const int workers = worker_count(std::ssize(ids), row_grain(terms.width * size_of(terms.dtype)));
  grouped.for_each_range(workers, [&](auto first, auto last, int) {
    std::copy(groups.rows + first, groups.rows + last, rows + first);
    if (terms.width > 0) kernel(groups, first, last, terms, SumInto::kList, sums);
  });
  return groups.count;
}

}  // namespace hotrow::cpu
