#include "ops/position_table.h"

#include <algorithm>
#include <bit>
#include <limits>

#include "common/hash.h"

namespace hotrow {

PositionTable::PositionTable(std::span<const std::int64_t> values) {
  const auto [lowest, highest] = std::ranges::minmax(values);
  const auto reach = static_cast<std::uint64_t>(highest) - static_cast<std::uint64_t>(lowest);
  // A direct table wins while it is no larger than the hash table would be, or is tiny.
  if (reach < 12 * values.size() + 1024 &&
      values.size() <= std::numeric_limits<std::int32_t>::max()) {
    const auto span = static_cast<std::int64_t>(reach + 1);
    direct_ = Scratch<std::int32_t>(span + 1);
    std::fill_n(direct_.data(), span + 1, 0);
    for (std::size_t i = 0; i < values.size(); ++i) {
      direct_[values[i] - lowest] = static_cast<std::int32_t>(i);
    }
    positions_ = {.direct = direct_.data(), .lowest = lowest, .span = reach + 1};
    return;
  }
  // Cuckoo tables need a load below a half; an unlucky choice of hashes is rare, and is retried.
  const int bits = static_cast<int>(std::bit_width(values.size() * 9 / 4));
  for (int attempt = 0; !try_hashing(values, bits + (attempt / 4), attempt); ++attempt) {
  }
}

std::span<const std::byte> PositionTable::bytes() const {
  if (positions_.direct != nullptr) {
    return std::as_bytes(std::span(positions_.direct, positions_.span + 1));
  }
  if (positions_.slots == nullptr) return {};
  return std::as_bytes(std::span(positions_.slots, std::size_t{1} << (64 - positions_.shift)));
}

Positions PositionTable::positions(const std::byte* data) const {
  Positions moved = positions_;
  if (moved.direct != nullptr) moved.direct = reinterpret_cast<const std::int32_t*>(data);
  if (moved.slots != nullptr) moved.slots = reinterpret_cast<const Positions::Slot*>(data);
  return moved;
}

bool PositionTable::try_hashing(std::span<const std::int64_t> values, int bits,
                                std::uint64_t attempt) {
  constexpr int kMostEvictions = 200;
  slots_ = Scratch<Positions::Slot>(std::int64_t{1} << bits);
  Positions::Slot* slots = slots_.data();
  std::fill_n(slots, std::int64_t{1} << bits, Positions::Slot{});
  positions_ = {.slots = slots,
                .multipliers = {mix64(attempt, 0) | 1, mix64(attempt, 1) | 1},
                .shift = 64 - bits};

  // From the back, so that a repeated value keeps its last position.
  for (std::int64_t i = std::ssize(values) - 1; i > 0; --i) {
    Positions::Slot homeless{values[i], i};
    const std::uint64_t first = positions_.slot_of(homeless.value, 0);
    const std::uint64_t second = positions_.slot_of(homeless.value, 1);
    if (positions_.find_hashed(homeless.value, first, second) != 0) continue;
    std::uint64_t at = slots[first].position == 0 ? first : second;
    for (int evictions = 0;; ++evictions) {
      std::swap(homeless, slots[at]);
      if (homeless.position == 0) break;
      if (evictions == kMostEvictions) return false;
      at ^= positions_.slot_of(homeless.value, 0) ^ positions_.slot_of(homeless.value, 1);
    }
  }
  return true;
}

}  // namespace hotrow
