// The keys that a caller gave to a vocabulary.
#pragma once

#include <optional>
#include <span>
#include <string_view>

#include "ops/checks.h"
#include "runtime/memory.h"
#include "tables/vocabulary/key_span.h"

namespace hotrow {

/// Checked keys, and the memory of their 64-bit form.
class KeyBatch : public KeySpan {
 public:
  KeyBatch(const Checks& check, const ConstView& integers, const View& rows);
  KeyBatch(const Checks& check, std::span<const std::string_view> texts, const View& rows);

 private:
  std::optional<Operand> wide_;
  Scratch<std::uint64_t> hashes_;
};

}  // namespace hotrow
