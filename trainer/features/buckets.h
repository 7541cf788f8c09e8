// Quantile buckets of a numeric column, at several resolutions at once.
#pragma once

#include <array>
#include <cstdint>
#include <span>
#include <string>
#include <vector>

#include "trainer/features/batch.h"
#include "trainer/features/stored.h"

namespace hotrow::trainer {

/// The quantile buckets of a column of numbers.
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

  static constexpr std::int64_t kTileRows = 128;
  /// Gives up to `kTileRows` floats their buckets at all resolutions, packed into a word each.
  void find(std::span<const Word> numbers, Word* packed) const;
  /// Their buckets at one resolution. Bucket 0 is for missing numbers.
  static void unpack(std::span<const Word> packed, int level, Word* buckets);

 private:
  /// A number's leading bits give its zone, which leaves only a few cuts to search.
  struct Zones {
    float lowest = 0;
    float highest = 0;
    int shift = 0;

    [[nodiscard]] std::uint32_t of(float number) const;
  };

  void merge_cuts();
  void index_cuts();

  std::array<std::vector<float>, kResolutions.size()> cuts_;  // Where buckets start, bar the first.
  std::vector<float> all_cuts_;  // Their union, padded for the last zone's search.
  std::vector<Word> packed_;     // For each span between those cuts.
  Zones zones_;
  std::vector<std::uint16_t> cuts_before_zone_;
  std::uint32_t first_step_ = 0;
};

}  // namespace hotrow::trainer
