// An id and the place of its addend, in one word.
#pragma once

#include <algorithm>
#include <bit>

#include "backend/arguments.h"

namespace hotrow::cpu {

inline int bits_for(std::int64_t value) {
  return static_cast<int>(std::bit_width(static_cast<std::uint64_t>(value)));
}

/// Makes the entries of `Groups` for a gradient. A skipped id becomes the table's height.
class Packing {
 public:
  Packing(const RowAddends& gradient, std::int64_t height)
      : ids_(gradient.ids.data()),
        offsets_(is_plain(gradient.addends) ? gradient.addends.offsets : nullptr),
        skip_(gradient.skip),
        height_(height),
        position_bits_(
            bits_for(by_offset() ? gradient.addends.offset_limit : std::ssize(gradient.ids))) {}

  [[nodiscard]] bool fits() const { return id_bits() + position_bits_ <= 64; }
  [[nodiscard]] int id_bits() const {
    return std::max(1, bits_for(skip_ == kNoId ? height_ - 1 : height_));
  }
  [[nodiscard]] int position_bits() const { return position_bits_; }
  [[nodiscard]] std::uint64_t position_mask() const {
    return (std::uint64_t{1} << position_bits_) - 1;
  }
  [[nodiscard]] bool by_offset() const { return offsets_ != nullptr; }

  std::uint64_t operator()(std::int64_t i) const {
    const auto id = static_cast<std::uint64_t>(ids_[i] == skip_ ? height_ : ids_[i]);
    return (id << position_bits_) | (by_offset() ? offsets_[i] : i);
  }

 private:
  /// Where an addend needs nothing but its offset, carrying that along saves looking it up at
  /// random.
  static bool is_plain(const Addends& addends) {
    return addends.scales == nullptr && addends.winners == nullptr && addends.times == nullptr;
  }

  const std::int64_t* ids_;
  const std::int64_t* offsets_;
  std::int64_t skip_;
  std::int64_t height_;
  int position_bits_;
};

}  // namespace hotrow::cpu
