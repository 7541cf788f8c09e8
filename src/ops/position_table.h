// Builds the look-up from a vocabulary's values to their positions.
#pragma once

#include <cstdint>
#include <span>

#include "common/ngram.h"
#include "runtime/memory.h"

namespace hotrow {

/// A hash table from a value to its position in a list.
class PositionTable {
 public:
  /// `values` is not empty. One that is listed twice gets its last position.
  explicit PositionTable(std::span<const std::int64_t> values);

  /// For the values 0, 1, ... `size - 1`.
  explicit PositionTable(std::int64_t size)
      : positions_{.span = static_cast<std::uint64_t>(size)} {}

  /// What a look-up reads.
  [[nodiscard]] std::span<const std::byte> bytes() const;
  /// The look-up, reading `bytes()` or a copy of them at `data`.
  [[nodiscard]] Positions positions(const std::byte* data) const;

 private:
  bool try_hashing(std::span<const std::int64_t> values, int bits, std::uint64_t attempt);

  Scratch<std::int32_t> direct_;
  Scratch<Positions::Slot> slots_;
  Positions positions_;
};

}  // namespace hotrow
