#include "trainer/values.h"

#include <algorithm>
#include <array>
#include <bit>
#include <limits>
#include <utility>

#include "hotrow/error.h"
#include "runtime/memory.h"

namespace hotrow::trainer {
namespace {

constexpr int kOwners = 1 << (kCodeBits - kRowBits);

std::uint8_t grade_for(std::uint32_t others) {
  return others == 0 ? 0
                     : std::min<int>(static_cast<int>(std::bit_width(others - 1)) + 1, kGrades - 1);
}

VocabularyState stored_state(const Stored& stored, const std::string& name) {
  VocabularyState state;
  const auto keys = get<std::int64_t>(stored, "keys/" + name);
  if (keys.size() >> kRowBits != 0) throw ValueError("'" + name + "' has too many values");
  state.keys.assign(keys.begin(), keys.end());
  state.last_steps.resize(keys.size());
  state.counts.assign(keys.size(), 1);
  if (stored.contains("counts/" + name)) {
    std::ranges::copy(get<float>(stored, "counts/" + name, {std::ssize(keys)}),
                      state.counts.begin());
  }
  return state;
}

}  // namespace

Values::Values(const VocabularyOptions& options, const Stored& stored, const std::string& name)
    : vocabulary_(options, stored_state(stored, name)),
      notes_(vocabulary_.rows()),
      has_evicted_(stored.contains("owners/" + name)) {
  if (has_evicted_) {
    const auto owners = get<std::uint8_t>(stored, "owners/" + name, {rows() - 1});
    for (std::int64_t row = 1; row < rows(); ++row) notes_[row].owner = owners[row - 1] % kOwners;
  }
  grade();
}

void Values::save(State& state, const std::string& name, bool with_counts) const {
  put(state, "keys/" + name, vocabulary_.state().keys);
  if (has_evicted_) {
    std::vector<std::uint8_t> owners(rows() - 1);
    for (std::int64_t row = 1; row < rows(); ++row) owners[row - 1] = notes_[row].owner;
    put(state, "owners/" + name, std::move(owners));
  }
  if (!with_counts) return;
  const std::vector<double> exact = vocabulary_.counts();
  std::vector<float> counts(exact.begin() + 1, exact.end());
  for (float& count : counts) count = std::max(count, std::numeric_limits<float>::min());
  put(state, "counts/" + name, std::move(counts));
}

std::vector<std::int64_t> Values::update(std::span<const std::uint64_t> keys,
                                         std::span<Word> codes) {
  const Scratch<std::int64_t> memory(std::ssize(keys));
  const std::span found(memory.data(), keys.size());
  const std::vector<std::int64_t> recycled = vocabulary_.update(keys, found);
  const std::int64_t known = rows();
  notes_.resize(vocabulary_.rows(), Note{.fresh = true});
  for (const std::int64_t row : recycled) {
    notes_[row].owner = (notes_[row].owner + 1) % kOwners;
    notes_[row].fresh = notes_[row].recycled = has_evicted_ = true;
  }
  to_codes(found, codes);

  std::vector<std::int64_t> admitted;
  const std::size_t newcomers = recycled.size() + (rows() - known);
  const std::int64_t first_fresh = recycled.empty() ? known : 1;
  for (std::int64_t i = 0; admitted.size() < newcomers; ++i) {
    if (found[i] < first_fresh || !notes_[found[i]].fresh) continue;
    notes_[found[i]].fresh = false;
    admitted.push_back(i);
  }
  return admitted;
}

void Values::lookup(std::span<const std::uint64_t> keys, std::span<Word> codes) const {
  const Scratch<std::int64_t> memory(std::ssize(keys));
  const std::span found(memory.data(), keys.size());
  vocabulary_.lookup(keys, found);
  to_codes(found, codes);
}

void Values::to_codes(std::span<const std::int64_t> rows, std::span<Word> codes) const {
  std::ranges::copy(rows, codes.begin());
  if (!has_evicted_) return;
  for (Word& code : codes) code |= Word{notes_[code].owner} << kRowBits;
}

void Values::forget_evicted(std::span<Word> codes) const {
  if (!has_evicted_) return;
  for (Word& code : codes) code = notes_[row_of(code)].owner == code >> kRowBits ? code : 0;
}

void Values::to_ids(std::span<Word> codes, bool counted) const {
  const Note* const notes = notes_.data();
  const auto convert = [&](const auto& grade_in) {
    for (Word& code : codes) code = row_of(code) | (grade_in(notes[row_of(code)]) << kRowBits);
  };
  if (counted) {
    convert([](Note note) { return Word{note.own_grade}; });
  } else {
    convert([](Note note) { return Word{note.grade}; });
  }
}

void Values::set_options(const VocabularyOptions& options) {
  vocabulary_ = Vocabulary(options, vocabulary_.state());
}

std::vector<std::int64_t> Values::take_recycled() {
  std::vector<std::int64_t> recycled;
  for (std::int64_t row = 1; has_evicted_ && row < rows(); ++row) {
    if (notes_[row].recycled) recycled.push_back(row);
    notes_[row].recycled = false;
  }
  return recycled;
}

void Values::mirror(const Team& team, bool is_local) {
  std::array<std::int64_t, 2> facts{};
  if (is_local) facts = {rows(), has_evicted_ ? 1 : 0};
  team.sum(facts);
  notes_.resize(facts[0]);
  has_evicted_ = facts[1] != 0;
  std::vector<std::uint8_t> owners(has_evicted_ ? notes_.size() : 0);
  for (std::size_t row = 0; is_local && row < owners.size(); ++row) owners[row] = notes_[row].owner;
  team.sum(owners);
  for (std::size_t row = 0; row < owners.size(); ++row) notes_[row].owner = owners[row] % kOwners;
}

void Values::grade() {
  const std::vector<double> counts = vocabulary_.counts();
  for (std::int64_t row = 1; row < rows(); ++row) {
    // Rounded up, so that a value which has cooled still differs from one never seen; and from the
    // float that is saved, so that a loaded model agrees.
    const float count = std::min(static_cast<float>(counts[row]), 64.0F);
    const auto whole = static_cast<std::uint32_t>(count);
    const std::uint32_t holders = std::max(1U, whole + (count > static_cast<float>(whole) ? 1 : 0));
    notes_[row].grade = grade_for(holders);
    notes_[row].own_grade = grade_for(holders - 1);
  }
}

bool Values::has_repeats() const {
  return std::ranges::any_of(vocabulary_.counts(), [](double count) { return count > 1; });
}

}  // namespace hotrow::trainer
