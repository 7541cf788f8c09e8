#include "trainer/buckets.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <limits>
#include <numeric>

#include "hotrow/error.h"

namespace hotrow::trainer {
namespace {

struct Run {
  float value;
  std::int64_t count;
};

std::vector<Run> count_values(std::vector<float> sample) {
  std::erase_if(sample, [](float value) { return std::isnan(value); });
  std::ranges::sort(sample);
  std::vector<Run> runs;
  for (const float value : sample) {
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
    if (std::ssize(cuts) > 4 * std::int64_t{kResolutions[level]}) {
      throw ValueError("the array '" + prefix + "' has too many cuts");
    }
    cuts_[level].assign(cuts.begin(), cuts.end());
    if (!std::ranges::all_of(cuts_[level], [](float cut) { return std::isfinite(cut); })) {
      throw ValueError("the array '" + prefix + "' has a cut that is not finite");
    }
  }
  merge_cuts();
}

void Buckets::save(State& state, const std::string& prefix) const {
  for (std::size_t level = 0; level < cuts_.size(); ++level) {
    put(state, prefix + "/" + std::to_string(kResolutions[level]), cuts_[level]);
  }
}

// All searches take each step together, with no branch on the data, so that none waits for another.
void Buckets::find_spans(std::span<const float> numbers, std::span<std::int32_t> spans) const {
  std::fill_n(spans.begin(), numbers.size(), 0);
  for (auto step = static_cast<std::int32_t>(all_cuts_.size() / 2); step > 0; step /= 2) {
    const float* cuts = &all_cuts_[step - 1];
    for (std::size_t i = 0; i < numbers.size(); ++i) {
      spans[i] += step * static_cast<std::int32_t>(cuts[spans[i]] <= numbers[i]);
    }
  }
  for (std::size_t i = 0; i < numbers.size(); ++i) {
    spans[i] += static_cast<std::int32_t>(!std::isnan(numbers[i]));
  }
}

void Buckets::merge_cuts() {
  for (const auto& cuts : cuts_) all_cuts_.insert(all_cuts_.end(), cuts.begin(), cuts.end());
  std::ranges::sort(all_cuts_);
  all_cuts_.erase(std::ranges::unique(all_cuts_).begin(), all_cuts_.end());

  levels_.resize(2);
  levels_[1].fill(1);
  for (const float cut : all_cuts_) {
    Levels& levels = levels_.emplace_back();
    for (std::size_t level = 0; level < cuts_.size(); ++level) {
      levels[level] = 1 + (std::ranges::upper_bound(cuts_[level], cut) - cuts_[level].begin());
    }
  }
  all_cuts_.resize(std::bit_ceil(all_cuts_.size() + 1), std::numeric_limits<float>::infinity());
}

}  // namespace hotrow::trainer
