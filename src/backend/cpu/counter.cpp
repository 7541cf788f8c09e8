#include "backend/cpu/backend.h"
#include "common/decay.h"
#include "runtime/parallel.h"

namespace hotrow::cpu {
namespace {

/// A table of powers in place of `exp`, for the gaps whose decay is a normal number.
void tabulate(Counting& counting, double* decays) {
  constexpr std::int64_t kDigit = Counting::kDigit;
  for (std::int64_t i = 0; i < kDigit; ++i) {
    decays[i] = decayed(1, 0, i, counting.halflife);
    decays[kDigit + i] = decayed(1, 0, i * kDigit, counting.halflife);
  }
  counting.short_decays = decays;
  counting.long_decays = decays + kDigit;
  counting.tabled_gaps =
      static_cast<std::uint64_t>(std::min<double>(kDigit * kDigit, 1000 * counting.halflife));
}

}  // namespace

// Every thread reads all the ids and keeps those of the rows that it owns. That costs less than
// sorting them, until so many threads are reading that more would not help.
void CpuBackend::count_rows(const View& prev_iter, const View& counter, Ids ids,
                            std::int64_t iteration, double halflife) const {
  constexpr std::int64_t kIdsForAThread = 4096;
  constexpr int kMostOwners = 16;
  Counting counting{prev_iter.as<std::int64_t>(), counter.as<double>(), iteration, halflife};
  const Scratch<double> decays(2 * Counting::kDigit);
  if (std::ssize(ids) >= 8 * Counting::kDigit) tabulate(counting, decays.data());
  const auto kernel = kernels().count_rows;
  const int owners = std::min(worker_count(std::ssize(ids), kIdsForAThread), kMostOwners);
  parallel_tasks(owners, owners, [&](std::int64_t owner, int) {
    kernel(counting, ids.data(), std::ssize(ids), static_cast<int>(owner), owners);
  });
}

}  // namespace hotrow::cpu
