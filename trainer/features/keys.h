// The 64-bit key of a value. Saved models depend on these.
#pragma once

#include <bit>
#include <cmath>
#include <cstdint>
#include <cstring>
#include <optional>
#include <string_view>

#include "common/hash.h"
#include "trainer/text/cells.h"

namespace hotrow::trainer {

/// Up to eight bytes as a little-endian number, by loads that may overlap.
inline std::uint64_t packed(std::string_view text) {
  const auto bytes_at = [&]<class T>(std::size_t at, T bytes) {
    std::memcpy(&bytes, text.data() + at, sizeof(T));
    return std::uint64_t{bytes} << (8 * at);
  };
  const std::size_t size = text.size();
  if (size >= 4) return bytes_at(0, std::uint32_t{}) | bytes_at(size - 4, std::uint32_t{});
  if (size == 0) return 0;
  return bytes_at(0, std::uint8_t{}) | bytes_at(size / 2, std::uint8_t{}) |
         bytes_at(size - 1, std::uint8_t{});
}

/// A short name is its own key.
inline std::uint64_t name_key(std::string_view name) {
  return name.size() <= 8 ? packed(name) : xxh64(name.data(), name.size());
}

inline std::uint64_t plain_number_key(double value) {
  return std::bit_cast<std::uint64_t>(value + 0.0);  // The sum turns -0 into 0.
}

inline constexpr std::uint64_t kMissingKey = ~std::uint64_t{0};

/// For a column of whole numbers, given what `parse_number` made of the cell. A code is always
/// hashed, since its bytes could be those of a number.
inline std::uint64_t number_key(std::string_view cell, const Number& number) {
  if (number.form == Number::Form::kMissing || number.form == Number::Form::kText)
    return kMissingKey;
  if (number.form == Number::Form::kPlain && std::abs(number.value) < 1e15) {
    return plain_number_key(number.value);
  }
  const std::string_view name = category_name(cell);
  return xxh64(name.data(), name.size());
}

/// The commonest number: one to eight digits, with no zero in front. It takes no branch that
/// depends on their count, which `parse_number` would mispredict.
inline std::optional<std::int64_t> small_whole_number(std::string_view cell) {
  constexpr std::uint64_t kEach = 0x0101010101010101;
  const std::size_t size = cell.size();
  if (size - 1 >= 8) return std::nullopt;
  std::uint64_t digits = (packed(cell) ^ ('0' * kEach)) << (64 - (8 * size));
  const bool padded = (int{cell[0] == '0'} & int{size > 1}) != 0;
  if (padded || ((digits | (digits + (6 * kEach))) & (0xF0 * kEach)) != 0) return std::nullopt;
  digits = ((digits * 10) + (digits >> 8)) & 0x00FF00FF00FF00FF;
  digits = ((digits * 100) + (digits >> 16)) & 0x0000FFFF0000FFFF;
  return static_cast<std::int64_t>(((digits * 10000) + (digits >> 32)) & 0xFFFFFFFF);
}

}  // namespace hotrow::trainer
