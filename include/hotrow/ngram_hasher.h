// Hashed ids for the n-grams of sequences of tokens.
#pragma once

#include <cstdint>
#include <optional>
#include <vector>

#include "hotrow/context.h"
#include "hotrow/view.h"

namespace hotrow {

/// One hash. Its order is the number of multipliers.
struct NGramHead {
  std::vector<std::int64_t> multipliers;
  std::int64_t modulus = 1;
};

enum class Combine : std::uint8_t { kXor, kSum };

struct NGramHashOptions {
  Combine combine = Combine::kXor;
  /// The hash wraps as a signed integer of 64 or 32 bits.
  std::int64_t bits = 64;
  /// Stands for the tokens before the start, and for a boundary and those before it.
  std::int64_t pad = 0;
  std::optional<std::int64_t> boundary = std::nullopt;
  /// Adds the earlier heads' moduli to a head's ids, so that all share one table.
  bool stacked = true;
};

/// Gives each token an id for each head. It keeps no state; calls may come from any thread.
///
///     id(t) = offset + (a[0] * y(t)  op  a[1] * y(t - 1)  op  ...) mod modulus
class NGramHasher {
 public:
  explicit NGramHasher(std::vector<NGramHead> heads, const NGramHashOptions& options = {});

  /// `heads` heads of each order. Their moduli are the successive primes from `rows` on.
  static NGramHasher from_seed(const std::vector<std::int64_t>& orders, std::int64_t heads,
                               std::int64_t rows, std::uint64_t seed = 0,
                               const NGramHashOptions& options = {});

  [[nodiscard]] const std::vector<NGramHead>& heads() const { return heads_; }
  [[nodiscard]] const NGramHashOptions& options() const { return options_; }
  /// The rows that a table needs.
  [[nodiscard]] std::int64_t size() const { return size_; }

  /// `tokens` holds integers, and its last dimension is time. `out` is int64, with one more
  /// dimension, for the heads. `history` holds any number of the tokens that came before.
  void operator()(const Context& context, const ConstView& tokens, const View& out,
                  const std::optional<ConstView>& history = std::nullopt) const;

 private:
  std::vector<NGramHead> heads_;
  NGramHashOptions options_;
  std::int64_t size_ = 0;
};

}  // namespace hotrow
