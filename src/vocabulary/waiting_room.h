// The counts of keys that have no row yet, in bounded memory.
#pragma once

#include "hotrow/vocabulary.h"
#include "vocabulary/probe_table.h"

namespace hotrow {

/// Counts are exact until `most_keys` wait; then the colder half is forgotten. So a count is never
/// too high, as a sketch's could be, and no key is admitted early.
class WaitingRoom {
 public:
  WaitingRoom(double halflife, std::int64_t most_keys)
      : halflife_(halflife), most_keys_(most_keys) {}

  void prefetch(std::uint64_t key) const { table_.prefetch(key); }
  /// The key's count as of `step`.
  [[nodiscard]] double count(std::uint64_t key, std::int64_t step) const;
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

  [[nodiscard]] double count(const Slot& slot, std::int64_t step) const;
  void forget_colder_half(std::int64_t step);

  double halflife_;
  std::int64_t most_keys_;
  ProbeTable<Slot> table_;
};

}  // namespace hotrow
