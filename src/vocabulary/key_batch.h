// The keys of one call to a vocabulary.
#pragma once

#include <optional>
#include <span>
#include <string_view>
#include <vector>

#include "ops/checks.h"
#include "runtime/memory.h"

namespace hotrow {

inline constexpr std::int64_t kKeysForAThread = 2048;

/// A checked batch, as 64-bit keys: the integers themselves, or the strings' hashes.
class KeyBatch {
 public:
  KeyBatch(const Checks& check, const ConstView& integers, const View& rows);
  KeyBatch(const Checks& check, std::span<const std::string_view> texts, const View& rows);

  std::int64_t size;
  const std::uint64_t* keys = nullptr;
  const std::string_view* strings = nullptr;

 private:
  std::optional<Operand> wide_;
  Scratch<std::uint64_t> hashes_;
};

/// A distinct key of a batch that has no row.
struct Newcomer {
  std::int64_t position;
  double count;
  std::int64_t row = 0;
};

/// Replaces each of the `misses` in `rows` with its key's place in the result.
std::vector<Newcomer> list_newcomers(const KeyBatch& batch, std::span<const std::int64_t> misses,
                                     std::int64_t* rows);

}  // namespace hotrow
