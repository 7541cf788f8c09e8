#include "backend/cpu/kernels/kernels.h"
#include "backend/cpu/simd/memory.h"
#include "common/decay.h"

namespace hotrow::cpu::HOTROW_ISA {
namespace {

constexpr std::int64_t kAhead = 24;

void count_all(const Counting counting, const std::int64_t* ids, std::int64_t count) {
  for (std::int64_t i = -kAhead; i < count; ++i) {
    if (i + kAhead < count) {
      prefetch(counting.counter + ids[i + kAhead]);
      prefetch(counting.prev_iter + ids[i + kAhead]);
    }
    if (i < 0) continue;
    double& heat = counting.counter[ids[i]];
    std::int64_t& last = counting.prev_iter[ids[i]];
    const std::int64_t latest = max(last, counting.iteration);
    const std::uint64_t gap = static_cast<std::uint64_t>(latest) - static_cast<std::uint64_t>(last);
    if (gap < counting.tabled_gaps) [[likely]] {
      heat = 1 + (heat * (counting.long_decays[gap / Counting::kDigit] *
                          counting.short_decays[gap % Counting::kDigit]));
      last = latest;
    } else {
      touch(heat, last, counting.iteration, counting.halflife);
    }
  }
}

/// Rows go to owners in runs of 64, so that owners seldom share a cache line.
HOTROW_INLINE int owner_of(std::int64_t id, int owners) {
  const std::uint32_t scattered = static_cast<std::uint32_t>(id >> 6) * 0x9E3779B1U;
  return static_cast<int>((std::uint64_t{scattered} * owners) >> 32);
}

}  // namespace

void count_rows(const Counting& counting, const std::int64_t* ids, std::int64_t count, int owner,
                int owners) {
  if (owners == 1) {
    count_all(counting, ids, count);
    return;
  }
  constexpr std::int64_t kBatch = 2048;
  std::int64_t mine[kBatch];
  for (std::int64_t begin = 0; begin < count; begin += kBatch) {
    std::int64_t kept = 0;
    for (std::int64_t i = begin; i < min(begin + kBatch, count); ++i) {
      mine[kept] = ids[i];
      kept += static_cast<int>(owner_of(ids[i], owners) == owner);
    }
    count_all(counting, mine, kept);
  }
}

}  // namespace hotrow::cpu::HOTROW_ISA
