#include "backend/cpu/sorted_groups.h"

#include <numeric>
#include <vector>

#include "backend/cpu/packing.h"
#include "backend/cpu/radix.h"

namespace hotrow::cpu {
namespace {

constexpr std::int64_t kFewestForRadix = 64;
constexpr int kWidestDigit = 11;

}  // namespace

SortedGroups::SortedGroups(const RowAddends& gradient, std::int64_t height)
    : entries_(std::ssize(gradient.ids)),
      spare_(std::ssize(gradient.ids)),
      starts_(std::ssize(gradient.ids) + 1) {
  const std::int64_t skip = gradient.skip;
  const std::int64_t count = std::ssize(gradient.ids);
  if (gradient.is_distinct && skip == kNoId) {
    std::iota(starts_.data(), starts_.data() + count + 1, 0);
    const auto* places = reinterpret_cast<const std::uint64_t*>(starts_.data());
    groups_ = {gradient.ids.data(), starts_.data(), places, ~std::uint64_t{0}, count};
    return;
  }
  // Skipped ids sort last, and can be cut off.
  const Packing pack(gradient, height);
  const int position_bits = pack.position_bits();
  const int id_bits = pack.id_bits();
  if (count < kFewestForRadix || !pack.fits()) {
    sort_by_comparing(gradient.ids, skip);
    return;
  }

  const int workers = worker_count(count, kIdsForAThread);
  const int widest = std::min(kWidestDigit, bits_for(count) - 2);
  const int passes = (id_bits + widest - 1) / widest;
  const int digit_bits = (id_bits + passes - 1) / passes;
  radix_pass(pack, count, position_bits, digit_bits, workers, entries_.data());
  for (int done = digit_bits; done < id_bits; done += digit_bits) {
    radix_pass([from = entries_.data()](std::int64_t i) { return from[i]; }, count,
               position_bits + done, digit_bits, workers, spare_.data());
    std::swap(entries_, spare_);
  }
  const auto* kept = std::partition_point(
      entries_.data(), entries_.data() + count,
      [&](auto entry) { return entry >> position_bits < static_cast<std::uint64_t>(height); });
  find_runs(kept - entries_.data(), position_bits, workers);
  groups_.by_offset = pack.by_offset();
}

void SortedGroups::find_runs(std::int64_t count, int position_bits, int workers) {
  const std::uint64_t* entries = entries_.data();
  auto* rows = reinterpret_cast<std::int64_t*>(spare_.data());
  const Kernels& kernel = kernels();

  std::vector<std::int64_t> runs_before(workers + 1);
  if (workers > 1) {
    for_each_part(count, workers, [&](auto part, auto begin, auto end) {
      runs_before[part + 1] = kernel.count_runs(entries, begin, end, position_bits);
    });
    std::partial_sum(runs_before.begin(), runs_before.end(), runs_before.begin());
  }
  std::int64_t total = 0;
  for_each_part(count, workers, [&](auto part, auto begin, auto end) {
    const std::int64_t first = runs_before[part];
    const std::int64_t found =
        kernel.list_runs(entries, begin, end, position_bits, rows + first, starts_.data() + first);
    if (part == workers - 1) total = first + found;
  });
  starts_[total] = count;
  groups_ = {rows, starts_.data(), entries, (std::uint64_t{1} << position_bits) - 1, total};
}

/// For a few ids, and for ids too large to share 64 bits with their position.
void SortedGroups::sort_by_comparing(Ids ids, std::int64_t skip) {
  std::uint64_t* entries = entries_.data();
  std::int64_t count = 0;
  for (std::size_t i = 0; i < ids.size(); ++i) {
    if (ids[i] != skip) entries[count++] = i;
  }
  std::sort(entries, entries + count,
            [&](auto a, auto b) { return std::pair(ids[a], a) < std::pair(ids[b], b); });
  auto* rows = reinterpret_cast<std::int64_t*>(spare_.data());
  std::int64_t runs = 0;
  for (std::int64_t i = 0; i < count; ++i) {
    if (runs > 0 && rows[runs - 1] == ids[entries[i]]) continue;
    rows[runs] = ids[entries[i]];
    starts_[runs++] = i;
  }
  starts_[runs] = count;
  groups_ = {rows, starts_.data(), entries, ~std::uint64_t{0}, runs};
}

}  // namespace hotrow::cpu
