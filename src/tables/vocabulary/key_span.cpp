#include "tables/vocabulary/key_span.h"

#include "tables/vocabulary/row_index.h"

namespace hotrow {

std::vector<Newcomer> list_newcomers(const KeySpan& batch, std::span<const std::int64_t> misses,
                                     std::int64_t* rows) {
  std::vector<Newcomer> newcomers;
  newcomers.reserve(misses.size());
  RowIndex seen = RowIndex::scratch(std::ssize(misses));
  for (const std::int64_t i : misses) {
    check_interrupt_at(i);
    RowSlot& slot = seen.find(batch.keys[i], [&](const RowSlot& other) {
      return batch.strings == nullptr ||
             batch.strings[newcomers[other.row - 1].position] == batch.strings[i];
    });
    if (!slot.used()) {
      newcomers.push_back({i, 0});
      seen.fill(slot, {batch.keys[i], std::ssize(newcomers)});
    }
    rows[i] = slot.row - 1;
    newcomers[rows[i]].count += batch.times_of(i);
  }
  return newcomers;
}

}  // namespace hotrow
