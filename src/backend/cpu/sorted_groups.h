// Groups ids by row with a sort, for results that list their rows in order.
#pragma once

#include <algorithm>

#include "backend/cpu/backend.h"
#include "runtime/parallel.h"

namespace hotrow::cpu {

/// A list of ids, grouped by row, in rising order of the rows.
class SortedGroups {
 public:
  static constexpr std::int64_t kIdsForAThread = 8192;

  /// The ids are below `height`.
  SortedGroups(const RowAddends& gradient, std::int64_t height);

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

}  // namespace hotrow::cpu
