#include "trainer/features/buckets.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <limits>
#include <numeric>

#include "backend/cpu/radix.h"
#include "hotrow/error.h"

namespace hotrow::trainer {
namespace {

constexpr int kZoneBits = 11;
constexpr std::int64_t kMostCutsPerBucket = 4;

// Where each resolution's bits start in a packed word.
constexpr auto kFirstBits = [] {
  std::array<int, Buckets::kResolutions.size() + 1> bits{};
  for (std::size_t level = 0; level < Buckets::kResolutions.size(); ++level) {
    const Word last_bucket = (kMostCutsPerBucket * Buckets::kResolutions[level]) + 1;
    bits[level + 1] = bits[level] + static_cast<int>(std::bit_width(last_bucket));
  }
  return bits;
}();
static_assert(kFirstBits.back() <= std::numeric_limits<Word>::digits);

// Counts up, modulo 2^32, in the order of the floats. Both zeros are 0.
std::uint32_t ordinal(float number) {
  const auto bits = std::bit_cast<std::uint32_t>(number);
  const std::uint32_t sign = -(bits >> 31);
  return ((bits & 0x7FFFFFFF) ^ sign) - sign;
}

struct Run {
  float value;
  std::int64_t count;
};

std::vector<Run> count_values(std::vector<float> sample) {
  std::erase_if(sample, [](float value) { return std::isnan(value); });
  // A radix sort, of each number's bits under its place in the order.
  std::vector<std::uint64_t> sorted(sample.size());
  std::vector<std::uint64_t> spare(sample.size());
  std::ranges::transform(sample, sorted.begin(), [](float value) {
    return (std::uint64_t{ordinal(value) ^ 0x80000000} << 32) | std::bit_cast<Word>(value);
  });
  for (int shift = 32; shift < 64; shift += 8, sorted.swap(spare)) {
    cpu::radix_pass([from = sorted.data()](std::int64_t i) { return from[i]; }, std::ssize(sample),
                    shift, 8, 1, spare.data());
  }
  std::vector<Run> runs;
  for (const std::uint64_t entry : sorted) {
    const auto value = std::bit_cast<float>(static_cast<Word>(entry));
    if (runs.empty() || runs.back().value != value) runs.push_back({value, 0});
    ++runs.back().count;
  }
  return runs;
}

// The rows that fill a bucket, once the values that fill one alone have been set aside.
std::int64_t bucket_rows(const std::vector<Run>& runs, std::int64_t buckets) {
  std::vector<std::int64_t> counts(runs.size());
  std::ranges::transform(runs, counts.begin(), &Run::count);
  std::ranges::sort(counts, std::greater());
  std::int64_t rows = std::accumulate(counts.begin(), counts.end(), std::int64_t{0});
  for (const std::int64_t count : counts) {
    if (buckets == 1 || count * buckets < rows) break;
    rows -= count;
    --buckets;
  }
  return (rows + buckets - 1) / buckets;
}

std::vector<float> choose_cuts(const std::vector<Run>& runs, std::int64_t buckets) {
  const std::int64_t full = bucket_rows(runs, buckets);
  std::vector<float> cuts;
  std::int64_t filled = 0;
  for (std::size_t i = 1; i < runs.size(); ++i) {
    filled += runs[i - 1].count;
    if (filled < full && runs[i].count < full) continue;
    // Halfway, so that a number not in the sample joins its nearer neighbour.
    const float middle = std::midpoint(runs[i - 1].value, runs[i].value);
    cuts.push_back(middle > runs[i - 1].value ? middle : runs[i].value);
    filled = 0;
  }
  return cuts;
}

}  // namespace

Buckets::Buckets(std::vector<float> sample) {
  const std::vector<Run> runs = count_values(std::move(sample));
  for (std::size_t level = 0; level < cuts_.size(); ++level) {
    cuts_[level] = choose_cuts(runs, kResolutions[level]);
  }
  merge_cuts();
}

Buckets::Buckets(const Stored& stored, const std::string& prefix) {
  for (std::size_t level = 0; level < cuts_.size(); ++level) {
    const auto cuts = get<float>(stored, prefix + "/" + std::to_string(kResolutions[level]));
    if (std::ssize(cuts) > kMostCutsPerBucket * kResolutions[level]) {
      throw ValueError("the array '" + prefix + "' has too many cuts");
    }
    cuts_[level].assign(cuts.begin(), cuts.end());
    if (!std::ranges::all_of(cuts_[level], [](float cut) { return std::isfinite(cut); })) {
      throw ValueError("the array '" + prefix + "' has a cut that is not finite");
    }
    if (!std::ranges::is_sorted(cuts)) {
      throw ValueError("the array '" + prefix + "' has cuts that do not rise");
    }
  }
  merge_cuts();
}

void Buckets::save(State& state, const std::string& prefix) const {
  for (std::size_t level = 0; level < cuts_.size(); ++level) {
    put(state, prefix + "/" + std::to_string(kResolutions[level]), cuts_[level]);
  }
}

// NaN is in the first.
std::uint32_t Buckets::Zones::of(float number) const {
  const float above = number > lowest ? number : lowest;
  return (ordinal(above < highest ? above : highest) - ordinal(lowest)) >> shift;
}

// All searches take each step together, with no branch on the data, so that none waits for another.
void Buckets::find(std::span<const Word> numbers, Word* packed) const {
  const auto number = [&](std::size_t i) { return std::bit_cast<float>(numbers[i]); };
  const std::size_t count = numbers.size();
  std::array<std::uint32_t, kTileRows> spans;  // NOLINT(*-member-init)
  const Zones zones = zones_;
  for (std::size_t i = 0; i < count; ++i) spans[i] = zones.of(number(i));
#pragma GCC unroll 4
  for (std::size_t i = 0; i < count; ++i) spans[i] = cuts_before_zone_[spans[i]];
  for (std::uint32_t step = first_step_; step > 0; step /= 2) {
    const float* cuts = &all_cuts_[step - 1];
#pragma GCC unroll 4
    for (std::size_t i = 0; i < count; ++i) {
      spans[i] += step & -static_cast<std::uint32_t>(cuts[spans[i]] <= number(i));
    }
  }
#pragma GCC unroll 4
  for (std::size_t i = 0; i < count; ++i) packed[i] = packed_[spans[i]];
  for (std::size_t i = 0; i < count; ++i) packed[i] &= -static_cast<Word>(!std::isnan(number(i)));
}

void Buckets::unpack(std::span<const Word> packed, int level, Word* buckets) {
  const int shift = kFirstBits[level];
  const Word mask = (Word{1} << (kFirstBits[level + 1] - shift)) - 1;
  std::ranges::transform(packed, buckets, [=](Word word) { return (word >> shift) & mask; });
}

void Buckets::merge_cuts() {
  for (const auto& cuts : cuts_) all_cuts_.insert(all_cuts_.end(), cuts.begin(), cuts.end());
  std::ranges::sort(all_cuts_);
  all_cuts_.erase(std::ranges::unique(all_cuts_).begin(), all_cuts_.end());

  const auto pack = [&](float number) {
    Word word = 0;
    for (std::size_t level = 0; level < cuts_.size(); ++level) {
      const Word below = std::ranges::upper_bound(cuts_[level], number) - cuts_[level].begin();
      word |= (below + 1) << kFirstBits[level];
    }
    return word;
  };
  packed_.push_back(pack(-std::numeric_limits<float>::infinity()));
  for (const float cut : all_cuts_) packed_.push_back(pack(cut));
  index_cuts();
}

void Buckets::index_cuts() {
  if (!all_cuts_.empty()) zones_ = {all_cuts_.front(), all_cuts_.back()};
  zones_.shift = static_cast<int>(std::bit_width(zones_.of(zones_.highest) >> kZoneBits));
  std::vector<std::uint16_t> sizes(zones_.of(zones_.highest) + 1);
  for (const float cut : all_cuts_) ++sizes[zones_.of(cut)];
  cuts_before_zone_.resize(sizes.size());
  std::exclusive_scan(sizes.begin(), sizes.end(), cuts_before_zone_.begin(), std::uint16_t{0});
  first_step_ = std::bit_floor(std::ranges::max(sizes));
  // No number, not even infinity, is at or above NaN.
  all_cuts_.insert(all_cuts_.end(), 2 * std::size_t{first_step_},
                   std::numeric_limits<float>::quiet_NaN());
}

}  // namespace hotrow::trainer
