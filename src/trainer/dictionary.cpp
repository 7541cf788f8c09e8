#include "trainer/dictionary.h"

#include <limits>
#include <utility>

#include "common/hash.h"
#include "hotrow/error.h"

namespace hotrow::trainer {

Dictionary::Dictionary(std::span<const std::uint64_t> keys) {
  std::vector<std::int32_t> rows(keys.size());
  update(keys, rows);
}

void Dictionary::update(std::span<const std::uint64_t> keys, std::span<std::int32_t> rows) {
  for (std::size_t i = 0; i < keys.size(); ++i) {
    prefetch_after(keys, i);
    Slot& slot = slots_[find(keys[i])];
    if (slot.row == 0) {
      if (size_ == std::numeric_limits<std::int32_t>::max()) {
        throw ValueError("a column or cross has more than 2^31 distinct values");
      }
      slot = {keys[i], size_++};
    }
    rows[i] = slot.row;
    if (size() * 2 > std::ssize(slots_)) grow();
  }
}

void Dictionary::lookup(std::span<const std::uint64_t> keys, std::span<std::int32_t> rows) const {
  for (std::size_t i = 0; i < keys.size(); ++i) {
    prefetch_after(keys, i);
    rows[i] = slots_[find(keys[i])].row;
  }
}

std::vector<std::uint64_t> Dictionary::keys() const {
  std::vector<std::uint64_t> keys(size_ - 1);
  for (const Slot& slot : slots_) {
    if (slot.row != 0) keys[slot.row - 1] = slot.key;
  }
  return keys;
}

std::size_t Dictionary::find(std::uint64_t key) const {
  const std::size_t mask = slots_.size() - 1;
  std::size_t at = mix64(key) & mask;
  while (slots_[at].key != key && slots_[at].row != 0) at = (at + 1) & mask;
  return at;
}

void Dictionary::prefetch_after(std::span<const std::uint64_t> keys, std::size_t index) const {
  const std::size_t ahead = index + 12;
  if (ahead < keys.size()) __builtin_prefetch(&slots_[mix64(keys[ahead]) & (slots_.size() - 1)]);
}

void Dictionary::grow() {
  const auto old = std::exchange(slots_, std::vector<Slot>(slots_.size() * 2));
  for (const Slot& slot : old) {
    if (slot.row != 0) slots_[find(slot.key)] = slot;
  }
}

}  // namespace hotrow::trainer
