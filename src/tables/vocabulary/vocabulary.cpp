#include "hotrow/vocabulary.h"

#include "tables/vocabulary/core.h"
#include "tables/vocabulary/key_batch.h"

namespace hotrow {
namespace {

using detail::VocabularyCore;

void check_kind(const Checks& check, const KeyMap& map, const KeyBatch& batch) {
  const bool strings = batch.strings != nullptr;
  if (batch.size > 0 && map.holds_strings() == !strings) {
    check.fail<TypeError>("keys holds ", strings ? "strings" : "integers",
                          ", but this vocabulary holds ", strings ? "integers" : "strings");
  }
}

template <class Keys>
void look_up_in(const VocabularyCore& core, const Keys& keys, const View& rows) {
  const Checks check("Vocabulary.lookup");
  const KeyBatch batch(check, keys, rows);
  const Lock::Read held(core.lock);
  check_kind(check, core.keys, batch);
  core.keys.find(batch, rows.as<std::int64_t>());
}

template <class Keys>
std::vector<std::int64_t> count_in(VocabularyCore& core, const Keys& keys, const View& rows) {
  const Checks check("Vocabulary.update");
  const KeyBatch batch(check, keys, rows);
  const Lock::Turn turn(core.lock);
  check_kind(check, core.keys, batch);
  if (!core.frozen) return core.update(batch, rows.as<std::int64_t>());
  core.keys.find(batch, rows.as<std::int64_t>());
  return {};
}

}  // namespace

VocabularyCore& detail::core_of(const Vocabulary& vocabulary) { return *vocabulary.core_; }

Vocabulary::Vocabulary(const VocabularyOptions& options)
    : core_(std::make_unique<VocabularyCore>(KeyMap(KeyMapOptions{options}))) {}

Vocabulary::Vocabulary(const VocabularyOptions& options, const VocabularyState& state)
    : core_(std::make_unique<VocabularyCore>(KeyMap(KeyMapOptions{options}, state))) {
  core_->frozen = state.frozen;
}

Vocabulary::Vocabulary(Vocabulary&&) noexcept = default;
Vocabulary& Vocabulary::operator=(Vocabulary&&) noexcept = default;
Vocabulary::~Vocabulary() = default;

std::vector<std::int64_t> Vocabulary::update(const ConstView& keys, const View& rows) {
  return count_in(*core_, keys, rows);
}

std::vector<std::int64_t> Vocabulary::update(std::span<const std::string_view> keys,
                                             const View& rows) {
  return count_in(*core_, keys, rows);
}

void Vocabulary::lookup(const ConstView& keys, const View& rows) const {
  look_up_in(*core_, keys, rows);
}

void Vocabulary::lookup(std::span<const std::string_view> keys, const View& rows) const {
  look_up_in(*core_, keys, rows);
}

std::int64_t Vocabulary::rows() const {
  const Lock::Read held(core_->lock);
  return core_->keys.rows();
}

std::vector<double> Vocabulary::counts() const {
  const Lock::Read held(core_->lock);
  std::vector<double> all(core_->keys.rows());
  for (std::int64_t row = 1; row < std::ssize(all); ++row) all[row] = core_->keys.count_of(row);
  return all;
}

void Vocabulary::set_frozen(bool frozen) {
  const Lock::Write held(core_->lock);
  core_->frozen = frozen;
}

bool Vocabulary::frozen() const {
  const Lock::Read held(core_->lock);
  return core_->frozen;
}

VocabularyState Vocabulary::state() const {
  const Lock::Read held(core_->lock);
  VocabularyState state = core_->keys.state();
  state.frozen = core_->frozen;
  return state;
}

}  // namespace hotrow
