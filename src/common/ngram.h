// The look-up tables of an n-gram encoder.
#pragma once

#include <cstdint>

#include "common/portable.h"

namespace hotrow {

/// Maps one column's values to their positions in its vocabulary; 0 for any other value.
struct Positions {
  struct Slot {
    std::int64_t value;
    std::int64_t position;  ///< 0 marks a free slot: values at position 0 need no entry
  };

  /// For values that lie close together: `direct[value - lowest]`, with a 0 at `direct[span]`.
  const std::int32_t* direct = nullptr;
  std::int64_t lowest = 0;
  std::uint64_t span = 0;

  /// Otherwise a cuckoo table: a value is in one of two slots, so a look-up never branches.
  const Slot* slots = nullptr;
  std::uint64_t multipliers[2] = {};
  int shift = 0;

  /// With neither, a value below `span` is its own position.
  [[nodiscard]] HOTROW_INLINE std::int64_t find_itself(std::int64_t value) const {
    return static_cast<std::uint64_t>(value) < span ? value : 0;
  }

  [[nodiscard]] HOTROW_INLINE std::uint64_t slot_of(std::int64_t value, int choice) const {
    auto bits = static_cast<std::uint64_t>(value) * multipliers[choice];
    // Without the second round, evenly spaced values collide under both multipliers at once.
    bits = (bits ^ (bits >> 32)) * multipliers[choice];
    return bits >> shift;
  }

  [[nodiscard]] HOTROW_INLINE std::int64_t find_direct(std::int64_t value) const {
    const auto at = static_cast<std::uint64_t>(value) - static_cast<std::uint64_t>(lowest);
    return direct[at < span ? at : span];
  }

  [[nodiscard]] HOTROW_INLINE std::int64_t find_hashed(std::int64_t value, std::uint64_t first,
                                                       std::uint64_t second) const {
    return (slots[first].position & -static_cast<std::int64_t>(slots[first].value == value)) |
           (slots[second].position & -static_cast<std::int64_t>(slots[second].value == value));
  }
};

/// One digit of an n-gram id.
struct NGramDigit {
  Positions positions;
  std::int64_t offset;  ///< Bytes from the start of a row to the digit's column
  std::int64_t weight;  ///< The product of the lengths of the vocabularies before it
};

}  // namespace hotrow
