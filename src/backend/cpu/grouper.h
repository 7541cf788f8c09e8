// Groups a few thousand entries by row, in the cache and with no sort.
#pragma once

#include "backend/cpu/kernels/kernels.h"
#include "backend/cpu/packing.h"
#include "runtime/memory.h"

namespace hotrow::cpu {

/// One thread's scratch, for one list of entries after another. No branch depends on an id.
class Grouper {
 public:
  /// Room for the next list, of fewer than 2^31 entries.
  std::uint64_t* room_for(std::int64_t count);

  /// Groups the first `count` entries of the list, whose rows are below `height`.
  Groups group(std::int64_t count, const Packing& packing, std::int64_t height, bool is_distinct);

 private:
  /// An entry, and an earlier one.
  struct Pair {
    std::uint32_t later;
    std::uint32_t first;
  };

  void group_by_counting(std::int64_t count, std::int64_t height);
  std::int64_t find_repeats(std::int64_t count);
  template <class Index>
  std::int64_t pair_by_slot(std::int64_t count, Index index, std::uint64_t multiplier, Pair* out);
  void list_groups(std::int64_t count, std::int64_t repeats);

  std::int64_t capacity_ = 0;
  Buffer memory_;  // Of all the arrays
  std::uint64_t* entries_ = nullptr;
  std::uint64_t* grouped_ = nullptr;
  std::int64_t* rows_ = nullptr;
  std::int64_t* starts_ = nullptr;
  Pair* repeats_ = nullptr;
  std::uint32_t* slots_ = nullptr;
  std::uint32_t* sizes_ = nullptr;
  std::uint32_t* waiting_ = nullptr;
  int shift_ = 0;  // From an entry to its row
  Groups groups_{};
};

}  // namespace hotrow::cpu
