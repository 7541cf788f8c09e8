// The hash of a token's n-grams.
#pragma once

#include <cstddef>
#include <cstdint>

#include "common/portable.h"
#include "hotrow/dtype.h"

namespace hotrow {

inline constexpr int kLongestNGram = 32;

/// A head, with its modulus as a multiplication (Granlund and Montgomery, 1994).
struct HashHead {
  std::uint64_t multipliers[kLongestNGram];
  int order;
  bool repeats_multipliers;  ///< Those of the head before it
  int shift;                 ///< The modulus's logarithm, rounded up
  std::uint64_t reciprocal;  ///< 2^(63 + shift) / modulus, and 1
  std::int64_t modulus;
  std::int64_t offset;

  [[nodiscard]] HOTROW_INLINE std::int64_t id_of(std::int64_t hash) const {
    // The remainder of a negative number is the modulus, plus the complement of its complement's.
    const std::int64_t sign = hash >> 63;
    const auto size = static_cast<std::uint64_t>(hash ^ sign);
    const auto high =
        static_cast<std::uint64_t>((static_cast<__uint128_t>(2 * size) * reciprocal) >> 64);
    const auto rest = static_cast<std::int64_t>(size - ((high >> shift) * modulus));
    return (rest ^ sign) + (sign & modulus) + offset;
  }
};

/// Sequences of tokens of one length, one after another.
struct Tokens {
  const std::byte* data = nullptr;
  DType dtype = DType::kInt64;
  std::int64_t length = 0;

  [[nodiscard]] HOTROW_INLINE std::int64_t at(std::int64_t sequence, std::int64_t time) const {
    const std::int64_t i = (sequence * length) + time;
    switch (dtype) {
      case DType::kInt8:
        return reinterpret_cast<const std::int8_t*>(data)[i];  // NOLINT(*-signed-char-misuse)
      case DType::kInt16:
        return reinterpret_cast<const std::int16_t*>(data)[i];
      case DType::kInt32:
        return reinterpret_cast<const std::int32_t*>(data)[i];
      case DType::kUInt8:
        return reinterpret_cast<const std::uint8_t*>(data)[i];
      case DType::kUInt16:
        return reinterpret_cast<const std::uint16_t*>(data)[i];
      case DType::kUInt32:
        return reinterpret_cast<const std::uint32_t*>(data)[i];
      default:
        return reinterpret_cast<const std::int64_t*>(data)[i];
    }
  }
};

/// The tokens of a call, and how their products are combined.
struct TokenHashing {
  Tokens tokens;
  Tokens history;
  std::int64_t pad;
  std::int64_t boundary;
  bool has_boundary;
  bool sums;
  int unused_bits;

  /// The token at `time`, which is negative for the history. `is_cut` is set if it hides those
  /// before it from later tokens.
  [[nodiscard]] HOTROW_INLINE std::int64_t token(std::int64_t sequence, std::int64_t time,
                                                 bool& is_cut) const {
    is_cut = time < -history.length;
    if (is_cut) return pad;
    const std::int64_t found =
        time < 0 ? history.at(sequence, history.length + time) : tokens.at(sequence, time);
    is_cut = has_boundary && found == boundary;
    return found;
  }

  [[nodiscard]] HOTROW_INLINE std::int64_t wrapped(std::uint64_t hash) const {
    return static_cast<std::int64_t>(hash << unused_bits) >> unused_bits;
  }
};

}  // namespace hotrow
