// The text of each of a column's values. Only people need it: the model knows values by key.
#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <string_view>

#include "runtime/memory.h"
#include "tables/vocabulary/key_map.h"
#include "trainer/features/stored.h"

namespace hotrow::trainer {

/// The text of each of a column's values, for reports. A short one is its own key, and is left
/// blank.
class Spellings {
 public:
  /// Longer texts are cut, so that `--max-values` bounds memory whatever the cells hold.
  static constexpr std::size_t kMostBytes = 100;

  Spellings() = default;
  /// All are blank if the arrays are absent.
  Spellings(const Stored& stored, const std::string& name, const KeyMap& keys);
  void save(State& state, const std::string& name, std::int64_t values) const;

  void set(std::int64_t row, std::string_view text, std::uint64_t key);

 private:
  struct Place {
    std::int64_t begin : 56;
    std::uint8_t size : 8;
  };

  [[nodiscard]] std::span<Place> places() const {
    return {reinterpret_cast<Place*>(places_.data()), static_cast<std::size_t>(placed_)};
  }
  void close_gaps();

  // From row 1, up to the last whose text has been kept.
  Buffer places_ = Buffer::zeros(0, Pages::kSmallAtFirst);
  // In order of arrival. A text that was replaced leaves a gap.
  Buffer text_ = Buffer::zeros(0, Pages::kSmallAtFirst);
  std::int64_t placed_ = 0;
  std::int64_t text_end_ = 0;
  std::int64_t gaps_ = 0;  // In bytes.
};

}  // namespace hotrow::trainer
