#include "backend/cpu/group.h"

namespace hotrow::cpu {
namespace {

/// Threads take whole slabs if there are enough, and else a share of the rows of each.
void add_unsorted(const Slabs& target, const RowTerms& gradient, int workers) {
  const auto kernel = kernels().add_rows;
  const std::int64_t count = std::ssize(gradient.ids);
  const std::int64_t row_bytes = gradient.terms.width * size_of(target.dtype);
  const auto add_slabs = [&](std::int64_t begin, std::int64_t end, Share share) {
    Terms terms = gradient.terms;
    for (std::int64_t slab = begin; slab < end; ++slab) {
      terms.data = gradient.terms.data + (slab * count * row_bytes);
      kernel(gradient.ids.data(), count, share, terms,
             target.data + (slab * target.size * row_bytes));
    }
  };
  if (target.outer >= workers) {
    parallel_ranges(target.outer, workers,
                    [&](auto begin, auto end, int) { add_slabs(begin, end, {}); });
    return;
  }
  parallel_tasks(workers, workers, [&](std::int64_t part, int) {
    add_slabs(0, target.outer, {part, workers, row_bytes});
  });
}

void merge_one(TableMerge& job) {
  const RowTerms& gradient = job.gradient;
  const Terms& terms = gradient.terms;
  const RowGroups grouped(gradient, job.height);
  const Groups& groups = grouped.groups();
  job.size = groups.count;
  const Merged out = job.out(job.size);
  const auto kernel = kernels().sum_groups;
  const int workers =
      worker_count(std::ssize(gradient.ids), row_grain(terms.width * size_of(terms.dtype)));
  grouped.for_each_range(workers, [&](auto first, auto last, int) {
    std::copy(groups.rows + first, groups.rows + last, out.rows + first);
    for (auto group = first; out.counts != nullptr && group < last; ++group) {
      out.counts[group] = static_cast<double>(groups.starts[group + 1] - groups.starts[group]);
    }
    kernel(groups, first, last, terms, SumInto::kList,
           out.sums + (first * terms.width * size_of(out.dtype)), out.dtype);
  });
}

void sum_one(const Slabs& target, const RowTerms& gradient, Start start) {
  const Terms& terms = gradient.terms;
  const std::int64_t count = std::ssize(gradient.ids);
  if (count == 0 || terms.width == 0 || target.outer == 0) return;
  const std::int64_t row_bytes = terms.width * size_of(target.dtype);
  const int workers = worker_count(target.outer * count, row_grain(row_bytes));
  // Rows that start at zero may lie on fresh pages, which are best first touched in order.
  if (start == Start::kTarget && size_of(target.dtype) >= 4 && terms.offsets == nullptr &&
      gradient.skip == kNoId) {
    add_unsorted(target, gradient, workers);
    return;
  }
  const RowGroups grouped(gradient, target.size);
  const auto kernel = kernels().sum_groups;
  const SumInto into = start == Start::kTarget ? SumInto::kAddToRows : SumInto::kSetRows;
  const auto sum_slab = [&](std::int64_t slab, std::int64_t first, std::int64_t last) {
    Terms slab_terms = terms;
    slab_terms.data += slab * count * terms.width * size_of(terms.dtype);
    kernel(grouped.groups(), first, last, slab_terms, into,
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
  for (const auto& [target, gradient, start] : tables) {
    if (start == Start::kUnset) zero({target.data, DType::kUInt8, {target.bytes()}});
    sum_one(target, gradient, start);
  }
}

void CpuBackend::merge_rows(std::span<TableMerge> tables) const {
  for_each_table(tables, merge_one);
}

}  // namespace hotrow::cpu
