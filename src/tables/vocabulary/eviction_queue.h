// Finds the coldest row of a vocabulary.
#pragma once

#include <compare>
#include <cstdint>
#include <span>
#include <vector>

namespace hotrow {

struct KeyRow {
  std::uint64_t key;  ///< For a string, its hash
  double count;       ///< As of `last`
  std::int64_t last;
};

/// A heap of just the rows that were below a ceiling when it was built. Decay never reorders rows
/// and a touch only warms one, so touches need not tell the heap: an entry is checked when it
/// comes to the top. The answer is exact, and so does not depend on when the heap was built.
class EvictionQueue {
 public:
  explicit EvictionQueue(double halflife) : halflife_(halflife) {}

  /// Makes room for a step of `keys` keys, among so many rows, so that `coldest` allocates nothing.
  void reserve(std::int64_t rows, std::int64_t keys);
  /// The coldest row that was not touched at `step`, or 0 if there is none.
  std::int64_t coldest(std::span<const KeyRow> rows, std::int64_t step);

 private:
  struct Entry {
    double heat;
    std::int64_t last;
    std::int64_t row;

    friend auto operator<=>(const Entry&, const Entry&) = default;
  };

  [[nodiscard]] Entry entry_of(std::span<const KeyRow> rows, std::int64_t row) const;
  void push_if_cold(const Entry& entry);
  std::int64_t pop();
  void rebuild(std::span<const KeyRow> rows);

  double halflife_;
  std::vector<Entry> heap_;
  Entry ceiling_{};
  std::int64_t step_ = 0;
  std::vector<std::int64_t> in_use_;  // Rows that are out of the heap until `step_` is over
};

}  // namespace hotrow
