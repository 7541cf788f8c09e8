#include "tables/disk/row_cache.h"

#include <bit>
#include <cmath>

namespace hotrow::disk {
namespace {

constexpr Key kNoKey = ~Key{0};
/// In ids, for each slot. Under Zipf's law the coldest row that deserves a slot is met about once
/// in a quarter of that.
constexpr double kHalflife = 64;
/// So many slots are compared for each that is evicted.
constexpr std::int64_t kCandidates = 6;
constexpr std::int64_t kMostSpareCandidates = 1 << 18;
constexpr std::int64_t kSlotsInAFlush = 1 << 16;
constexpr std::int64_t kSlotsAhead = 24;
/// At most one slot in so many is emptied for the next batch.
constexpr std::int64_t kSlotsForASpare = 16;

}  // namespace

RowCache::RowCache(const RowLayout& layout, std::int64_t capacity, Load load, WriteBack store)
    : capacity_(capacity),
      load_(std::move(load)),
      store_(std::move(store)),
      weights_(Buffer::zeros(capacity * layout.weight_bytes())),
      moments_(Buffer::zeros(capacity * layout.moment_width * 4)),
      counter_(Buffer::zeros(layout.is_counted ? capacity * 8 : 0)),
      prev_iter_(Buffer::zeros(layout.is_counted ? capacity * 8 : 0)),
      arrays_(layout, weights_.data(), moments_.data(), counter_.data(), prev_iter_.data()),
      slots_(Buffer::zeros(capacity * static_cast<std::int64_t>(sizeof(Slot)))),
      changed_(Buffer::zeros(capacity)),
      noise_keys_(size_of(layout.dtype) == 2 ? capacity : 0) {}

TableState RowCache::state() const {
  const RowLayout& layout = arrays_.layout();
  const Shape counted{layout.is_counted ? used_ : 0};
  return {.weights = {weights_.data(), layout.dtype, {used_, layout.width}},
          .moments = {moments_.data(), DType::kFloat32, {used_, layout.moment_width}},
          .counter = {counter_.data(), DType::kFloat64, counted},
          .prev_iter = {prev_iter_.data(), DType::kInt64, counted},
          .noise_keys = size_of(layout.dtype) == 2 ? noise_keys() : nullptr};
}

void RowCache::decay(std::int64_t ids) {
  const double halvings = static_cast<double>(ids) / kHalflife / static_cast<double>(capacity_ + 1);
  unit_ *= static_cast<float>(std::exp2(std::min(halvings, 1.0)));
  if (unit_ < 0x1p40F) return;
  for (Slot& slot : std::span(slots(), used_)) {
    slot.count = slot.count < 1 ? 0 : slot.count / unit_;
  }
  unit_ = 1;
}

Misses RowCache::find(Keys keys, std::span<std::int64_t> numbers, const Visit& visit,
                      bool is_guessed) {
  const std::int64_t count = std::ssize(keys);
  if (visit.counts) decay(count);
  if (!is_guessed) peek(keys, numbers.data());
  Misses misses;
  Slot* const all = slots();
  const float unit = visit.counts ? unit_ : 0;
  const std::uint32_t batch = visit.batch;
  std::int64_t hits = 0;
  for (std::int64_t i = 0; i < count; ++i) {
    __builtin_prefetch(all +
                       std::max<std::int64_t>(numbers[std::min(i + kSlotsAhead, count - 1)], 0));
    std::int64_t& number = numbers[i];
    if (is_guessed && (number < 0 || number >= used_ || all[number].key != keys[i])) {
      number = places_.find(keys[i]).number();
    }
    if (number < 0) {
      misses.positions.push_back(i);
      continue;
    }
    all[number].count += unit;
    hits += std::exchange(all[number].batch, batch) != batch ? 1 : 0;
  }
  misses.hits = hits;

  // Until it is admitted, a miss has the complement of its number among the misses.
  auto seen = Places::scratch(std::ssize(misses.positions));
  for (const std::int64_t i : misses.positions) {
    Place& place = seen.find(keys[i]);
    if (!place.used()) {
      seen.fill(place, Place::of(keys[i], std::ssize(misses.keys)));
      misses.keys.push_back(keys[i]);
    }
    numbers[i] = ~place.number();
  }
  return misses;
}

// A clock hand passes a few times as many slots as are needed, and takes those of lowest count.
std::vector<std::int64_t> RowCache::coldest(std::int64_t count, const Visit& visit) {
  const std::int64_t wanted = count + std::min((kCandidates - 1) * count, kMostSpareCandidates);
  std::vector<std::uint64_t> candidates;  // The bits of a count, and then a slot
  std::vector<std::int64_t> pinned;
  candidates.reserve(wanted);
  for (std::int64_t left = used_; left > 0 && std::ssize(candidates) < wanted; --left) {
    hand_ = hand_ + 1 < used_ ? hand_ + 1 : 0;
    const Slot& slot = slots()[hand_];
    if (slot.key == kNoKey || slot.batch == visit.batch) continue;
    if (static_cast<std::int32_t>(slot.batch - visit.first_pinned) < 0) {
      candidates.push_back((std::uint64_t{std::bit_cast<std::uint32_t>(slot.count)} << 32) | hand_);
    } else if (!visit.is_prefetch && std::ssize(pinned) < count) {
      pinned.push_back(hand_);
    }
  }
  if (std::ssize(candidates) > count) {
    std::ranges::nth_element(candidates, candidates.begin() + count);
    candidates.resize(count);
  }
  pinned.resize(std::min<std::size_t>(pinned.size(), count - candidates.size()));
  for (const std::uint64_t candidate : candidates)
    pinned.push_back(static_cast<std::uint32_t>(candidate));
  return pinned;
}

bool RowCache::admit(const Misses& misses, std::span<std::int64_t> numbers, const Visit& visit) {
  const std::int64_t count = std::ssize(misses.keys);
  if (count == 0) return true;
  // Evicting is work for one thread, so it is done for the next batch while this one is read.
  const bool evicts_ahead = has_overflowed_ && worker_count(count, kReadsForAThread) > 1;
  const std::int64_t spare =
      evicts_ahead ? std::min(count + (count / 8), capacity_ / kSlotsForASpare) : 0;
  free_.reserve(count + spare);
  // With room to spare, a search for a row that is not there ends sooner.
  places_.reserve(std::min(used_ + count, capacity_) * 3 / 2, capacity_ * 3 / 2);
  for (; std::ssize(free_) < count && used_ < capacity_; ++used_) {
    slots()[used_].key = kNoKey;
    free_.push_back(used_);
  }
  if (const std::int64_t lacking = count - std::ssize(free_); lacking > 0) {
    const std::vector<std::int64_t> evicted = coldest(lacking, visit);
    if (std::ssize(evicted) < lacking) return false;
    has_overflowed_ = true;
    evict(evicted);
  }

  const std::int64_t left = std::ssize(free_) - count;
  std::vector<Move> moves(count);
  for (std::int64_t i = 0; i < count; ++i) moves[i] = {misses.keys[i], free_[left + i]};
  const std::int64_t ahead = spare - left;
  const auto evict_ahead = [&] {
    evict(coldest(ahead, {visit.batch, visit.first_pinned, visit.counts, true}));
  };
  load_(moves, arrays_, ahead > 0 ? Meanwhile(evict_ahead) : Meanwhile());
  free_.erase(free_.begin() + left, free_.begin() + left + count);
  for (std::int64_t i = 0; i < count; ++i) {
    if (i + kSlotsAhead < count) places_.prefetch(moves[i + kSlotsAhead].key);
    slots()[moves[i].row] = {moves[i].key, 0, visit.batch};
    places_.insert(Place::of(moves[i].key, moves[i].row));
  }
  for (const std::int64_t i : misses.positions) {
    numbers[i] = moves[~numbers[i]].row;
    slots()[numbers[i]].count += visit.counts ? unit_ : 0;
  }
  return true;
}

void RowCache::evict(std::span<const std::int64_t> numbers) {
  store(numbers);
  const std::int64_t count = std::ssize(numbers);
  for (std::int64_t i = 0; i < count; ++i) {
    if (i + kSlotsAhead < count) places_.prefetch(slots()[numbers[i + kSlotsAhead]].key);
    places_.erase(places_.find(std::exchange(slots()[numbers[i]].key, kNoKey)));
    free_.push_back(numbers[i]);
  }
}

void RowCache::mark_changed(std::span<const std::int64_t> numbers) {
  bool* const flags = changed();
  for (const std::int64_t number : numbers) flags[number] = true;
}

void RowCache::store(std::span<const std::int64_t> numbers) {
  std::vector<Move> moves;
  for (const std::int64_t number : numbers) {
    if (changed()[number]) moves.push_back({slots()[number].key, number});
  }
  store_(moves, arrays_);
  for (const Move& move : moves) changed()[move.row] = false;
}

void RowCache::flush() {
  std::vector<std::int64_t> numbers;
  for (std::int64_t number = 0; number < used_; ++number) {
    if (changed()[number]) numbers.push_back(number);
    if (std::ssize(numbers) < kSlotsInAFlush && number + 1 < used_) continue;
    store(numbers);
    numbers.clear();
  }
}

}  // namespace hotrow::disk
