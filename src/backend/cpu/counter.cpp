#include "backend/cpu/backend.h"
#include "runtime/parallel.h"

namespace hotrow::cpu {

// Every thread reads all the ids and keeps those of the rows that it owns. That costs less than
// sorting them, until so many threads are reading that more would not help.
void CpuBackend::count_rows(const View& prev_iter, const View& counter, Ids ids,
                            std::int64_t iteration, double halflife) const {
  constexpr std::int64_t kIdsForAThread = 4096;
  constexpr int kMostOwners = 16;
  const Counting counting{prev_iter.as<std::int64_t>(), counter.as<double>(), iteration, halflife};
  const auto kernel = kernels().count_rows;
  const int owners = std::min(worker_count(std::ssize(ids), kIdsForAThread), kMostOwners);
  parallel_tasks(owners, owners, [&](std::int64_t owner, int) {
    kernel(counting, ids.data(), std::ssize(ids), static_cast<int>(owner), owners);
  });
}

}  // namespace hotrow::cpu
