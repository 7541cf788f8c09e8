// The keys of one step of a vocabulary.
#pragma once

#include <cstdint>
#include <span>
#include <string_view>
#include <vector>

namespace hotrow {

inline constexpr std::int64_t kKeysForAThread = 2048;

struct KeySpan {
  std::int64_t size = 0;
  const std::uint64_t* keys = nullptr;  ///< The integers themselves, or the strings' hashes.
  const std::string_view* strings = nullptr;
  const std::uint32_t* times = nullptr;  ///< How often each key occurs, if not once.

  [[nodiscard]] double times_of(std::int64_t i) const { return times == nullptr ? 1 : times[i]; }
};

/// A distinct key of a batch that has no row.
struct Newcomer {
  std::int64_t position;
  double count;
  std::int64_t row = 0;
};

/// Replaces each of the `misses` in `rows` with its key's place in the result.
std::vector<Newcomer> list_newcomers(const KeySpan& batch, std::span<const std::int64_t> misses,
                                     std::int64_t* rows);

}  // namespace hotrow
