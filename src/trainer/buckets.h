// Quantile buckets of a numeric column, at several resolutions at once.
#pragma once

#include <array>
#include <cmath>
#include <cstdint>
#include <string>
#include <vector>

#include "trainer/state.h"

namespace hotrow::trainer {

class Buckets {
 public:
  static constexpr std::array kResolutions{4, 16, 64, 256};
  static constexpr int kCrossedLevel = 1;
  /// A number's bucket at each resolution. Bucket 0 is for missing numbers.
  using Levels = std::array<std::uint16_t, kResolutions.size()>;

  /// A value frequent enough to fill a bucket gets its own, and the others share the rest.
  explicit Buckets(std::vector<float> sample);
  Buckets(State& state, const std::string& prefix);
  void save(State& state, const std::string& prefix) const;

  [[nodiscard]] std::int64_t size(int level) const { return std::ssize(cuts_[level]) + 2; }

  const Levels& operator()(float number) const {
    // No branch on the data: it would be mispredicted at every step.
    std::size_t below = 0;
    for (std::size_t step = all_cuts_.size() / 2; step > 0; step /= 2) {
      below += step * static_cast<std::size_t>(all_cuts_[below + step - 1] <= number);
    }
    return levels_[(below + 1) * static_cast<std::size_t>(!std::isnan(number))];
  }

 private:
  void merge_cuts();

  std::array<std::vector<float>, kResolutions.size()> cuts_;  // Where buckets start, bar the first.
  std::vector<float> all_cuts_;  // Their union, padded with infinity to a power of two.
  std::vector<Levels> levels_;   // For missing, and then for each span between those cuts.
};

}  // namespace hotrow::trainer
