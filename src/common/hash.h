// Hashes whose values are part of stored formats: they must never change.
#pragma once

#include <cstddef>
#include <cstdint>

#include "common/portable.h"

namespace hotrow {

/// 2^64 over the golden ratio. Its multiples spread evenly.
inline constexpr std::uint64_t kGoldenRatio = 0x9E3779B97F4A7C15ULL;

/// The SplitMix64 finaliser: a one-to-one scrambling of 64 bits.
HOTROW_INLINE std::uint64_t mix64(std::uint64_t x) {
  x = (x ^ (x >> 30)) * 0xBF58476D1CE4E5B9ULL;
  x = (x ^ (x >> 27)) * 0x94D049BB133111EBULL;
  return x ^ (x >> 31);
}

/// Folds `value` into `seed`, for counter-based random numbers.
HOTROW_INLINE std::uint64_t mix64(std::uint64_t seed, std::uint64_t value) {
  return mix64(seed + (kGoldenRatio * (value + 1)));
}

/// The seed under which the value 0 gives what `value` does under `seed`.
HOTROW_INLINE std::uint64_t seed_from(std::uint64_t seed, std::uint64_t value) {
  return seed + (kGoldenRatio * value);
}

/// XXH64, as its specification defines it.
std::uint64_t xxh64(const void* data, std::size_t size, std::uint64_t seed = 0);

}  // namespace hotrow
