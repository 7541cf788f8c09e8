// The counts of keys that have no row yet, in bounded memory.
#pragma once

#include <tuple>

#include "hotrow/vocabulary.h"
#include "tables/vocabulary/probe_table.h"

namespace hotrow {

/// Counts are exact until `most_keys` wait; then the colder half is forgotten. So a count is never
/// too high, as a sketch's could be, and no key is admitted early.
class WaitingRoom {
 public:
  WaitingRoom(double halflife, std::int64_t most_keys)
      : halflife_(halflife), most_keys_(most_keys) {}

  [[nodiscard]] bool empty() const { return table_.size() == 0; }
  void prefetch(std::uint64_t key) const { table_.prefetch(key); }
  /// The key's count as of `step`.
  [[nodiscard]] double count(std::uint64_t key, std::int64_t step) const;
  /// Makes room for so many more keys, so that `put` allocates nothing.
  void reserve(std::int64_t more);
  void put(std::uint64_t key, double count, std::int64_t step);
  void erase(std::uint64_t key);

  void save(VocabularyState& state) const;
  void load(const VocabularyState& state);

 private:
  struct Slot {
    std::uint64_t key = 0;
    float count = 0;
    std::uint32_t step = 0;

    [[nodiscard]] bool used() const { return count != 0; }
  };

  using Heat = std::tuple<double, std::uint32_t, std::uint64_t>;

  [[nodiscard]] double count(const Slot& slot, std::int64_t step) const;
  void forget_colder_half(std::int64_t step);

  double halflife_;
  std::int64_t most_keys_;
  ProbeTable<Slot> table_;
  std::vector<Heat> sample_;  // Empty between calls. Few of its pages are ever touched
};

}  // namespace hotrow
