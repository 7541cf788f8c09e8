#include "backend/cpu/kernels/kernels.h"
#include "backend/cpu/simd/memory.h"
#include "common/decay.h"

namespace hotrow::cpu::HOTROW_ISA {

void count_rows(const Counting counting, const std::int64_t* ids, std::int64_t count) {
  constexpr std::int64_t kAhead = 24;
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

}  // namespace hotrow::cpu::HOTROW_ISA
