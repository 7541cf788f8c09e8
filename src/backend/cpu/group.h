// Groups ids by row. Each row then has one owner, which adds its terms in their given order: the
// same bits at any thread count, with no atomics.
#pragma once

#include <algorithm>
#include <vector>

#include "backend/cpu/backend.h"
#include "runtime/parallel.h"

namespace hotrow::cpu {

class RowGroups {
 public:
  /// The ids are below `height`.
  RowGroups(const RowTerms& gradient, std::int64_t height);

  [[nodiscard]] const Groups& groups() const { return groups_; }

  /// Calls `body(first, last, worker)` on ranges of groups that hold about as many ids each.
  template <class Body>
  void for_each_range(int workers, const Body& body) const {
    const std::int64_t* starts = groups_.starts;
    const auto group_at = [&](std::int64_t entry) {
      return std::lower_bound(starts, starts + groups_.count, entry) - starts;
    };
    parallel_ranges(starts[groups_.count], workers, [&](auto begin, auto end, int worker) {
      body(group_at(begin), group_at(end), worker);
    });
  }

 private:
  void sort_by_comparing(Ids ids, std::int64_t skip);
  void find_runs(std::int64_t count, int position_bits, int workers);

  Scratch<std::uint64_t> entries_;
  Scratch<std::uint64_t> spare_;  // The sort's second array, and then the rows
  Scratch<std::int64_t> starts_;
  Groups groups_{};
};

/// About the bytes that a gradient's rows cost.
inline std::int64_t cost_of(const RowTerms& gradient) {
  const std::int64_t row_bytes = gradient.terms.width * size_of(gradient.terms.dtype);
  return std::ssize(gradient.ids) * std::max(row_bytes, 2 * kCacheLine);
}

/// Calls `body(job)` on each. One with much of the work is split among the threads. The others go
/// to one thread each, which spares them the waits between the steps of the sort.
template <class Job, class Body>
void for_each_table(std::span<Job> jobs, const Body& body) {
  std::int64_t total = 0;
  for (const Job& job : jobs) total += cost_of(job.gradient);
  const int workers = worker_count(total, kGrainBytes);
  std::vector<Job*> small;
  for (Job& job : jobs) {
    if (cost_of(job.gradient) * 3 * workers > total) {
      body(job);
    } else {
      small.push_back(&job);
    }
  }
  parallel_tasks(std::ssize(small), workers, [&](std::int64_t i, int) { body(*small[i]); });
}

}  // namespace hotrow::cpu
