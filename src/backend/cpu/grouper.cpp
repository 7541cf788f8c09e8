#include "backend/cpu/grouper.h"

#include <tuple>

#include "backend/cpu/stages.h"
#include "common/hash.h"

namespace hotrow::cpu {
namespace {

/// A table of 2 to 4 slots an entry.
int slot_bits(std::int64_t count) { return bits_for(count) + 1; }

}  // namespace

std::uint64_t* Grouper::room_for(std::int64_t count) {
  if (count < capacity_) return entries_;
  const std::int64_t size = round_up(count + (count / 4) + 1, 16);
  const std::int64_t slots = std::int64_t{1} << slot_bits(size);
  memory_ = Buffer((size * 48) + (slots * 4));
  capacity_ = size;
  std::byte* spare = memory_.data();
  const auto take = [&]<class T>(T*& array, std::int64_t length) {
    array = reinterpret_cast<T*>(std::exchange(spare, spare + (length * sizeof(T))));
  };
  take(entries_, size);
  take(grouped_, size);
  take(rows_, size);
  take(starts_, size);
  take(repeats_, size);
  take(sizes_, size);
  take(waiting_, size);
  take(slots_, slots);
  return entries_;
}

Groups Grouper::group(std::int64_t count, const Packing& packing, std::int64_t height,
                      bool is_distinct) {
  shift_ = packing.position_bits();
  groups_ = {rows_, starts_, grouped_, packing.position_mask(), 0, packing.by_offset()};
  if (height <= count / 2) {
    group_by_counting(count, height);
  } else {
    list_groups(count, is_distinct ? 0 : find_repeats(count));
  }
  return groups_;
}

/// For a table so small that most rows repeat.
void Grouper::group_by_counting(std::int64_t count, std::int64_t height) {
  const int shift = shift_;
  std::uint32_t* next = sizes_;
  std::fill_n(next, height, 0);
  const auto entry = [entries = entries_](std::int64_t i) { return entries[i]; };
  in_stages(0, count, entry, [=](std::uint64_t own) { ++next[own >> shift]; });
  std::int64_t groups = 0;
  std::uint32_t total = 0;
  for (std::int64_t row = 0; row < height; ++row) {
    rows_[groups] = row;
    starts_[groups] = total;
    groups += next[row] > 0 ? 1 : 0;
    total += std::exchange(next[row], total);
  }
  in_stages(
      0, count, entry, [=](std::uint64_t own) { return std::pair(next[own >> shift]++, own); },
      [grouped = grouped_](auto placed) { grouped[placed.first] = placed.second; });
  starts_[groups] = total;
  groups_.count = groups;
}

/// Pairs each of the entries `index(0..count)` with the first that hashes to the same slot, unless
/// that is itself. Every slot that is read was written before, so the table is never cleared.
template <class Index>
std::int64_t Grouper::pair_by_slot(std::int64_t count, Index index, std::uint64_t multiplier,
                                   Pair* out) {
  const auto slot_of = [=, entries = entries_, slots = slots_, shift = shift_,
                        down = 64 - slot_bits(count)](std::uint32_t i) {
    return slots + (((entries[i] >> shift) * multiplier) >> down);
  };
  in_stages(
      0, count,
      [=](std::int64_t k) {
        return std::pair(slot_of(index(count - 1 - k)), index(count - 1 - k));
      },
      [](auto own) { *own.first = own.second; });
  std::int64_t pairs = 0;
  in_stages(
      0, count, [=](std::int64_t k) { return Pair{index(k), *slot_of(index(k))}; },
      [&](Pair pair) {
        out[pairs] = pair;
        pairs += pair.later != pair.first ? 1 : 0;
      });
  return pairs;
}

/// Pairs each entry with the first of its row, unless that is itself. A row that loses its slot to
/// another waits for the next round, and so for another hash: no stride of ids defeats them all.
std::int64_t Grouper::find_repeats(std::int64_t count) {
  const int shift = shift_;
  const auto itself = [](std::int64_t k) { return static_cast<std::uint32_t>(k); };
  const auto loser = [waiting = waiting_](std::int64_t k) { return waiting[k]; };
  std::uint64_t multiplier = kGoldenRatio;
  std::int64_t found = 0;
  for (std::int64_t end = pair_by_slot(count, itself, multiplier, repeats_); found < end;) {
    std::int64_t losers = 0;
    const auto compare = [=, this](std::int64_t k) {
      const Pair pair = repeats_[k];
      return std::pair(pair, (entries_[pair.later] ^ entries_[pair.first]) >> shift == 0 ? 1 : 0);
    };
    in_stages(found, end, compare, [&](auto compared) {
      const auto [pair, is_same_row] = compared;
      repeats_[found] = pair;
      waiting_[losers] = pair.later;
      found += is_same_row;
      losers += 1 - is_same_row;
    });
    multiplier = mix64(multiplier) | 1;
    end = found + pair_by_slot(losers, loser, multiplier, repeats_ + found);
  }
  return found;
}

/// First the rows that occur once, and then the others.
void Grouper::list_groups(std::int64_t count, std::int64_t repeats) {
  const int shift = shift_;
  const auto repeat = [repeats = repeats_](std::int64_t k) { return repeats[k]; };
  std::uint32_t* sizes = sizes_;
  std::fill_n(sizes, count, 1);
  in_stages(0, repeats, repeat, [=](Pair pair) {
    sizes[pair.later] = 0;
    ++sizes[pair.first];
  });
  std::int64_t singles = 0;
  std::int64_t repeated = 0;
  in_stages(
      0, count, [&](std::int64_t i) { return std::tuple(i, sizes[i], entries_[i]); },
      [&](auto own) {
        const auto [i, size, entry] = own;
        grouped_[singles] = entry;
        waiting_[repeated] = static_cast<std::uint32_t>(i);
        singles += size == 1 ? 1 : 0;
        repeated += (1 - size) >> 31;  // If above 1. Two comparisons would become a branch
      });
  for (std::int64_t g = 0; g < singles; ++g) {
    rows_[g] = static_cast<std::int64_t>(grouped_[g] >> shift);
    starts_[g] = g;
  }
  std::uint32_t* next = sizes_;
  auto total = static_cast<std::uint32_t>(singles);
  for (std::int64_t k = 0; k < repeated; ++k) {
    const std::uint32_t first = waiting_[k];
    rows_[singles + k] = static_cast<std::int64_t>(entries_[first] >> shift);
    starts_[singles + k] = total;
    grouped_[total] = entries_[first];
    total += std::exchange(next[first], total + 1);
  }
  in_stages(
      0, repeats, repeat,
      [=, this](Pair pair) { return std::pair(next[pair.first]++, entries_[pair.later]); },
      [this](auto placed) { grouped_[placed.first] = placed.second; });
  starts_[singles + repeated] = total;
  groups_.count = singles + repeated;
  groups_.singles = singles;
}

}  // namespace hotrow::cpu
