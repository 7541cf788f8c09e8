// Quantile buckets of a numeric column, at several resolutions at once.
#pragma once

#include <array>
#include <cstdint>
#include <span>
#include <string>
#include <vector>

#include "trainer/state.h"

namespace hotrow::trainer {

class Buckets {
 public:
  static constexpr std::array kResolutions{4, 16, 64, 256};
  static constexpr int kMainLevel = 1;  ///< The one that crosses and factors use.

  Buckets() = default;
  /// A value frequent enough to fill a bucket gets its own, and the others share the rest.
  explicit Buckets(std::vector<float> sample);
  Buckets(const Stored& stored, const std::string& prefix);
  void save(State& state, const std::string& prefix) const;

  [[nodiscard]] std::int64_t size(int level) const { return std::ssize(cuts_[level]) + 2; }
  [[nodiscard]] std::int64_t spans() const { return std::ssize(levels_); }

  /// Where each number lies among the cuts of all resolutions. Span 0 is for missing numbers.
  void find_spans(std::span<const float> numbers, std::span<std::int32_t> spans) const;
  /// A span's bucket at one resolution. Bucket 0 is for missing numbers.
  std::int32_t operator()(std::int32_t span, int level) const { return levels_[span][level]; }

 private:
  using Levels = std::array<std::uint16_t, kResolutions.size()>;

  void merge_cuts();

  std::array<std::vector<float>, kResolutions.size()> cuts_;  // Where buckets start, bar the first.
  std::vector<float> all_cuts_;  // Their union, padded with infinity to a power of two.
  std::vector<Levels> levels_;   // For missing, and then for each span between those cuts.
};

}  // namespace hotrow::trainer
