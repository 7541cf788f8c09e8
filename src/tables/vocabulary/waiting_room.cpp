#include "tables/vocabulary/waiting_room.h"

#include <utility>

#include "common/decay.h"
#include "ops/checks.h"

namespace hotrow {

double WaitingRoom::count(const Slot& slot, std::int64_t step) const {
  return decayed(slot.count, 0, static_cast<std::uint32_t>(step) - slot.step, halflife_);
}

double WaitingRoom::count(std::uint64_t key, std::int64_t step) const {
  const Slot& slot = table_.find(key);
  return slot.used() ? count(slot, step) : 0;
}

void WaitingRoom::reserve(std::int64_t more) {
  table_.reserve(std::min(table_.size() + more, most_keys_), most_keys_);
  if (table_.size() + more > most_keys_) sample_.reserve(most_keys_);
}

void WaitingRoom::put(std::uint64_t key, double count, std::int64_t step) {
  const Slot slot{key, static_cast<float>(count), static_cast<std::uint32_t>(step)};
  if (Slot& known = table_.find(key); known.used()) {
    known = slot;
    return;
  }
  if (table_.size() >= most_keys_) forget_colder_half(step);
  table_.insert(slot);
}

void WaitingRoom::erase(std::uint64_t key) {
  if (Slot& slot = table_.find(key); slot.used()) table_.erase(slot);
}

// Who stays depends on the keys and counts alone, not on where they lie in the table, so that a
// vocabulary that was saved and loaded forgets the same ones.
void WaitingRoom::forget_colder_half(std::int64_t step) {
  const auto heat = [&](const Slot& slot) {
    const std::uint32_t age = static_cast<std::uint32_t>(step) - slot.step;
    return Heat(count(slot, step), ~age, mix64(slot.key, 1));
  };
  table_.for_each([&](const Slot& slot) {
    if (mix64(slot.key, 2) % 256 == 0) sample_.push_back(heat(slot));
  });
  const auto median = sample_.begin() + (std::ssize(sample_) / 2);
  std::ranges::nth_element(sample_, median);
  table_.erase_if([&](const Slot& slot) { return sample_.empty() || heat(slot) <= *median; });
  sample_.clear();
}

void WaitingRoom::save(VocabularyState& state) const {
  table_.for_each(
      [&](const Slot& slot) { state.waiting_keys.push_back(static_cast<std::int64_t>(slot.key)); });
  std::ranges::sort(state.waiting_keys);
  for (const std::int64_t key : state.waiting_keys) {
    const Slot& slot = table_.find(key);
    state.waiting_counts.push_back(slot.count);
    state.waiting_steps.push_back(slot.step);
  }
}

void WaitingRoom::load(const VocabularyState& state) {
  const Checks check("Vocabulary");
  const std::size_t size = state.waiting_keys.size();
  if (state.waiting_counts.size() != size || state.waiting_steps.size() != size ||
      std::cmp_greater(size, most_keys_)) {
    check.fail("the state has ", size, " waiting keys, ", state.waiting_counts.size(),
               " counts and ", state.waiting_steps.size(), " steps, but they must agree, and be ",
               most_keys_, " at most");
  }
  reserve(std::ssize(state.waiting_keys));
  for (std::size_t i = 0; i < size; ++i) {
    check.positive("a waiting count", state.waiting_counts[i]);
    put(state.waiting_keys[i], state.waiting_counts[i], state.waiting_steps[i]);
  }
}

}  // namespace hotrow
