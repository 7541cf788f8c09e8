// Sparse gradients: the distinct rows of a table in order, with their sums.
#include <list>
#include <vector>

#include "backend/cpu/long_sum.h"
#include "backend/cpu/row_tasks.h"
#include "backend/cpu/sorted_groups.h"

namespace hotrow::cpu {
namespace {

/// Some whole groups or, given `sum`, a piece of group `first`.
struct MergeTask {
  std::int64_t first;
  std::int64_t last;
  LongSum* sum = nullptr;
  std::int64_t piece = 0;
};

/// Tasks of about `share` addends each. `sums` receives those of the rows that have more.
std::vector<MergeTask> split(const Groups& groups, const Addends& addends, std::int64_t share,
                             std::list<LongSum>& sums) {
  const std::int64_t* starts = groups.starts;
  std::vector<MergeTask> tasks;
  for (std::int64_t first = 0, last = 0; first < groups.count; first = last) {
    last = std::lower_bound(starts + first, starts + groups.count, starts[first] + share) - starts;
    const std::int64_t size = starts[last] - starts[last - 1];
    const bool is_shared = size > std::max(share, kPieceAddends) && LongSum::can_share(addends);
    tasks.push_back({first, is_shared ? last - 1 : last});
    if (!is_shared) continue;
    LongSum& sum = sums.emplace_back(addends, groups.rows[last - 1], size);
    for (std::int64_t piece = 0; piece < sum.pieces(); ++piece) {
      tasks.push_back({last - 1, last, &sum, piece});
    }
  }
  return tasks;
}

void merge_one(TableMerge& job) {
  const Addends& addends = job.gradient.addends;
  const std::int64_t count = std::ssize(job.gradient.ids);
  const SortedGroups grouped(job.gradient, job.height);
  const Groups& groups = grouped.groups();
  job.size = groups.count;
  const Merged out = job.out(job.size);
  const auto kernel = kernels().sum_groups;
  const auto run = [&](const MergeTask& task) {
    const auto [first, last, sum, piece] = task;
    std::byte* sums = out.sums + (first * addends.width * size_of(out.dtype));
    if (sum == nullptr) {
      kernel(groups, first, last, addends, SumInto::kList, sums, out.dtype);
    } else {
      Groups listed = groups;
      listed.entries += groups.starts[first] + (piece * kPieceAddends);
      if (!sum->sum_piece(piece, listed)) return;
      kernel(sum->group(), 0, 1, sum->total(), SumInto::kList, sums, out.dtype);
    }
    std::copy(groups.rows + first, groups.rows + last, out.rows + first);
    for (auto group = first; out.counts != nullptr && group < last; ++group) {
      out.counts[group] = groups.ids_in(group, nullptr);
    }
  };
  const int workers = worker_count(count, row_grain(addends.width * size_of(addends.dtype)));
  if (workers == 1) return run({0, groups.count});
  std::list<LongSum> sums;
  const auto tasks = split(groups, addends, (count / (std::int64_t{8} * workers)) + 1, sums);
  parallel_tasks(std::ssize(tasks), workers, [&](std::int64_t i, int) { run(tasks[i]); });
}

}  // namespace

/// A table is split among the threads if it has much of the work, for the threads that its sort can
/// use. The others go to one thread each, which spares them the waits between the sort's steps.
void CpuBackend::merge_rows(std::span<TableMerge> tables) const {
  std::int64_t total = 0;
  for (const TableMerge& job : tables) total += cost_of(job.gradient);
  std::vector<TableMerge*> small;
  for (TableMerge& job : tables) {
    const int sorters = worker_count(std::ssize(job.gradient.ids), SortedGroups::kIdsForAThread);
    if (cost_of(job.gradient) * 2 * sorters > total) {
      merge_one(job);
    } else {
      small.push_back(&job);
    }
  }
  parallel_tasks(std::ssize(small), worker_count(total, kGrainBytes),
                 [&](std::int64_t i, int) { merge_one(*small[i]); });
}

}  // namespace hotrow::cpu
