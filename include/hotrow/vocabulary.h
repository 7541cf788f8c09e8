// A growing map from keys to rows, without collisions.
#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "hotrow/view.h"

namespace hotrow {

class Vocabulary;

namespace detail {
class VocabularyCore;
VocabularyCore& core_of(const Vocabulary& vocabulary);
}  // namespace detail

struct VocabularyOptions {
  /// A key gets a row once its decayed count reaches this.
  double min_count = 1;
  /// Every row is below this, row 0 included. Then the coldest keys make way for new ones.
  std::optional<std::int64_t> max_rows = std::nullopt;
  /// In calls of `update`. By default counts do not decay.
  std::optional<double> halflife = std::nullopt;
};

/// All that a vocabulary remembers, as the saved format has it. Element `i` of the first four
/// arrays is about row `i + 1`.
struct VocabularyState {
  std::vector<std::int64_t> keys;    ///< Empty if the keys are strings
  std::vector<std::string> strings;  ///< Empty if they are integers
  std::vector<double> counts;        ///< As of `last_steps`
  std::vector<std::int64_t> last_steps;
  /// The keys that wait for admission, in rising order; strings by their XXH64.
  std::vector<std::int64_t> waiting_keys;
  std::vector<float> waiting_counts;
  std::vector<std::uint32_t> waiting_steps;  ///< Modulo 2^32
  std::int64_t step = 0;
  bool holds_strings = false;
  bool frozen = false;
};

/// Holds integers or strings, whichever it is given first. Row 0 stands for unknown keys. The same
/// batches give the same rows at any thread count. Calls may come from any thread.
class Vocabulary {
 public:
  explicit Vocabulary(const VocabularyOptions& options = {});
  /// Goes on from a `state()`.
  Vocabulary(const VocabularyOptions& options, const VocabularyState& state);
  Vocabulary(Vocabulary&&) noexcept;
  Vocabulary& operator=(Vocabulary&&) noexcept;
  Vocabulary(const Vocabulary&) = delete;
  Vocabulary& operator=(const Vocabulary&) = delete;
  ~Vocabulary();

  /// One step: counts, admits and evicts. `keys` is int32, int64 or uint64, and `rows` is int64 of
  /// its shape. The tables that follow it grow, and their recycled rows start afresh. If it throws,
  /// none of that has happened. Returns the rows that were taken from evicted keys.
  std::vector<std::int64_t> update(const ConstView& keys, const View& rows);
  std::vector<std::int64_t> update(std::span<const std::string_view> keys, const View& rows);

  /// Changes nothing.
  void lookup(const ConstView& keys, const View& rows) const;
  void lookup(std::span<const std::string_view> keys, const View& rows) const;

  /// The height of a table that serves it: the admitted keys, and row 0.
  [[nodiscard]] std::int64_t rows() const;
  /// Each row's count, decayed to the latest step; 0 for row 0.
  [[nodiscard]] std::vector<double> counts() const;
  /// While frozen, `update` is `lookup`.
  void set_frozen(bool frozen);
  [[nodiscard]] bool frozen() const;
  [[nodiscard]] VocabularyState state() const;

 private:
  friend detail::VocabularyCore& detail::core_of(const Vocabulary& vocabulary);

  std::unique_ptr<detail::VocabularyCore> core_;
};

}  // namespace hotrow
