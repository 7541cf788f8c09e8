#include "backend/cpu/backend.h"
#include "backend/cpu/packing.h"
#include "backend/cpu/radix.h"
#include "common/decay.h"

namespace hotrow::cpu {
namespace {

constexpr std::int64_t kCountsForAThread = 4096;
constexpr int kBucketBits = 9;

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

void CpuBackend::count_rows(const View& prev_iter, const View& counter, Ids ids,
                            std::int64_t iteration, double halflife) const {
  const std::int64_t count = std::ssize(ids);
  Counting counting{prev_iter.as<std::int64_t>(), counter.as<double>(), iteration, halflife};
  const auto kernel = kernels().count_rows;
  if (count < 2 * kCountsForAThread) {
    kernel(counting, ids.data(), count);
    return;
  }
  const Scratch<double> decays(2 * Counting::kDigit);
  tabulate(counting, decays.data());

  // Dealt by their top bits, the ids of a bucket have one owner and lie on few pages.
  const int workers = worker_count(count, kCountsForAThread);
  const int shift = std::max(0, bits_for(counter.size() - 1) - kBucketBits);
  const Scratch<std::int64_t> dealt(count);
  radix_pass([from = ids.data()](std::int64_t i) -> std::uint64_t { return from[i]; }, count, shift,
             kBucketBits, workers, reinterpret_cast<std::uint64_t*>(dealt.data()));
  const auto start_of = [&](std::int64_t bucket) {
    return std::partition_point(dealt.data(), dealt.data() + count,
                                [&](std::int64_t id) { return id >> shift < bucket; });
  };
  parallel_ranges(((counter.size() - 1) >> shift) + 1, workers, [&](auto first, auto last, int) {
    const std::int64_t* begin = start_of(first);
    kernel(counting, begin, start_of(last) - begin);
  });
}

}  // namespace hotrow::cpu
