#include "trainer/features/values.h"

#include <algorithm>
#include <array>
#include <bit>
#include <limits>
#include <utility>

#include "hotrow/error.h"
#include "runtime/memory.h"

namespace hotrow::trainer {
namespace {

constexpr std::uint32_t kManyHolders = 64;
constexpr std::int64_t kCachedRows = 4096;
constexpr int kOwners = 1 << (kCodeBits - kRowBits);

constexpr std::uint8_t count_bucket_for(std::uint32_t others) {
  return others == 0
             ? 0
             : std::min<int>(static_cast<int>(std::bit_width(others - 1)) + 1, kCountBuckets - 1);
}

VocabularyState stored_state(const Stored& stored, const std::string& name) {
  VocabularyState state;
  const auto keys = get<std::int64_t>(stored, layout::kKeys + name);
  if (keys.size() >> kRowBits != 0) throw ValueError("'" + name + "' has too many values");
  state.keys.assign(keys.begin(), keys.end());
  state.last_steps.resize(keys.size());
  state.counts.assign(keys.size(), 1);
  if (stored.contains(layout::kCounts + name)) {
    std::ranges::copy(get<float>(stored, layout::kCounts + name, {std::ssize(keys)}),
                      state.counts.begin());
  }
  return state;
}

}  // namespace

Values::Values(const KeyMapOptions& options, const Stored& stored, const std::string& name)
    : vocabulary_(options, stored_state(stored, name)),
      flags_(vocabulary_.rows()),
      count_buckets_(vocabulary_.rows()),
      has_evicted_(stored.contains(layout::kOwners + name)) {
  if (has_evicted_) {
    const auto owners = get<std::uint8_t>(stored, layout::kOwners + name, {rows() - 1});
    for (std::int64_t row = 1; row < rows(); ++row) flags_[row].owner = owners[row - 1] % kOwners;
  }
  find_count_buckets();
}

void Values::save(State& state, const std::string& name, bool with_counts) const {
  const auto keys = put_zeros<std::int64_t>(state, layout::kKeys + name, rows() - 1);
  for (std::int64_t row = 1; row < rows(); ++row) {
    keys[row - 1] = static_cast<std::int64_t>(vocabulary_.key_of(row));
  }
  if (has_evicted_) {
    const auto owners = put_zeros<std::uint8_t>(state, layout::kOwners + name, rows() - 1);
    for (std::int64_t row = 1; row < rows(); ++row) owners[row - 1] = flags_[row].owner;
  }
  if (!with_counts) return;
  const auto counts = put_zeros<float>(state, layout::kCounts + name, rows() - 1);
  for (std::int64_t row = 1; row < rows(); ++row) {
    counts[row - 1] =
        std::max(static_cast<float>(vocabulary_.count_of(row)), std::numeric_limits<float>::min());
  }
}

std::vector<std::int64_t> Values::update(const KeySpan& keys, std::span<Word> codes) {
  const Scratch<std::int64_t> memory(keys.size);
  const std::span found(memory.data(), keys.size);
  KeyMap::Step step = vocabulary_.plan(keys, found.data());
  vocabulary_.reserve(step);
  vocabulary_.take(step);
  flags_.resize(vocabulary_.rows());
  count_buckets_.resize(flags_.size());
  for (const std::int64_t row : step.recycled) {
    flags_[row].owner = (flags_[row].owner + 1) % kOwners;
    flags_[row].recycled = has_evicted_ = true;
  }
  to_codes(found, codes);

  std::vector<std::int64_t> admitted(step.added + step.recycled.size());
  for (std::size_t i = 0; i < admitted.size(); ++i) admitted[i] = step.admitted[i]->position;
  return admitted;
}

void Values::lookup(const KeySpan& keys, std::span<Word> codes) const {
  thread_local std::vector<std::int64_t> memory;
  memory.resize(std::max<std::size_t>(memory.size(), keys.size));
  const std::span found(memory.data(), keys.size);
  vocabulary_.find(keys, found.data());
  to_codes(found, codes);
}

void Values::to_codes(std::span<const std::int64_t> rows, std::span<Word> codes) const {
  std::ranges::copy(rows, codes.begin());
  if (!has_evicted_) return;
  for (Word& code : codes) code |= Word{flags_[code].owner} << kRowBits;
}

void Values::forget_evicted(std::span<Word> codes) const {
  if (!has_evicted_) return;
  for (Word& code : codes) code = flags_[row_of(code)].owner == code >> kRowBits ? code : 0;
}

void Values::to_ids(std::span<Word> codes, bool counted) const {
  const CountBuckets* const all = count_buckets_.data();
  if (rows() > kCachedRows) {
    for (const Word code : codes) __builtin_prefetch(all + row_of(code));
  }
  const auto convert = [&](const auto& count_bucket_in) {
#pragma GCC unroll 4
    for (Word& code : codes) code = row_of(code) | (count_bucket_in(all[row_of(code)]) << kRowBits);
  };
  if (counted) {
    convert([](CountBuckets both) { return Word{both.own}; });
  } else {
    convert([](CountBuckets both) { return Word{both.other}; });
  }
}

void Values::set_options(const KeyMapOptions& options) {
  vocabulary_ = KeyMap(options, vocabulary_.state());
}

std::vector<std::int64_t> Values::take_recycled() {
  std::vector<std::int64_t> recycled;
  for (std::int64_t row = 1; has_evicted_ && row < rows(); ++row) {
    if (flags_[row].recycled) recycled.push_back(row);
    flags_[row].recycled = false;
  }
  return recycled;
}

void Values::mirror(const ColumnShards& shards, bool is_local) {
  std::array<std::int64_t, 2> facts{};
  if (is_local) facts = {rows(), has_evicted_ ? 1 : 0};
  shards.sum(facts);
  flags_.resize(facts[0]);
  has_evicted_ = facts[1] != 0;
  std::vector<std::uint8_t> owners(has_evicted_ ? flags_.size() : 0);
  for (std::size_t row = 0; is_local && row < owners.size(); ++row) owners[row] = flags_[row].owner;
  shards.sum(owners);
  for (std::size_t row = 0; row < owners.size(); ++row) flags_[row].owner = owners[row] % kOwners;
}

Values::CountBuckets Values::buckets_of(float count) {
  static constexpr auto kByHolders = [] {
    std::array<CountBuckets, kManyHolders + 1> all{};
    for (std::uint32_t holders = 0; holders <= kManyHolders; ++holders) {
      all[holders] = {count_bucket_for(std::max(holders, 1U) - 1),
                      count_bucket_for(std::max(holders, 1U))};
    }
    return all;
  }();
  // Rounded up, so that a value which has cooled still differs from one never seen.
  count = count > 0 ? std::min<float>(count, kManyHolders) : 0;
  const auto whole = static_cast<std::int32_t>(count);
  return kByHolders[whole + (count > static_cast<float>(whole) ? 1 : 0)];
}

// From the float that is saved, so that a loaded model agrees.
void Values::find_count_buckets() {
  for (std::int64_t row = 1; row < rows(); ++row) {
    count_buckets_[row] = buckets_of(static_cast<float>(vocabulary_.count_of(row)));
  }
}

bool Values::has_repeats() const {
  for (std::int64_t row = 1; row < vocabulary_.rows(); ++row) {
    if (vocabulary_.count_of(row) > 1) return true;
  }
  return false;
}

}  // namespace hotrow::trainer
