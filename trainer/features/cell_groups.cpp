#include "trainer/features/cell_groups.h"

#include <algorithm>
#include <bit>
#include <cstring>

#include "trainer/features/keys.h"

namespace hotrow::trainer {
namespace {

constexpr std::int64_t kTileCells = 64;  // A bit for each fits a word.
constexpr std::size_t kWordBytes = sizeof(std::uint64_t);
constexpr std::uint64_t kWordOfSpaces = 0x2020202020202020;
constexpr std::array<std::uint64_t, kWordBytes + 1> kFirstBytes{
    0, 0xFF, 0xFFFF, 0xFFFFFF, 0xFFFFFFFF, 0xFFFFFFFFFF, 0xFFFFFFFFFFFF, 0xFFFFFFFFFFFFFF, ~0ULL};

// A short cell's bytes, as if padded with spaces. Where it can, it takes no branch on their count.
std::uint64_t cell_key(std::string_view cell, const char* text_end) {
  if (cell.size() > kWordBytes) [[unlikely]] {
    return xxh64(cell.data(), cell.size());
  }
  std::uint64_t bytes = 0;
  if (text_end - cell.data() >= std::ptrdiff_t{kWordBytes}) [[likely]] {
    std::memcpy(&bytes, cell.data(), kWordBytes);
  } else {
    bytes = packed(cell);
  }
  return (bytes ^ kWordOfSpaces) & kFirstBytes[cell.size()];
}

}  // namespace

// A tile's cells are looked for with no branch, since few could be predicted. Then those that were
// not at home are placed, in order.
[[gnu::flatten]] void CellGroups::assign(const TextColumn& cells, std::int64_t begin,
                                         std::int64_t end) {
  begin_ = begin;
  rows_ = end - begin;
  size_ = 0;
  if (rows_ == 0) return;
  const std::size_t last_slot = std::bit_ceil(kSlotsForARow * rows_) - 1;
  const auto home = [shift = std::countl_zero(last_slot)](std::uint64_t key) {
    return (key * kGoldenRatio) >> shift;
  };
  const char* const text_end = std::to_address(cells.joined(end).end());
  std::fill_n(slots_.begin(), last_slot + 1, 0);
  add_group(cell_key(cells[begin], text_end), 0);

  std::array<std::uint64_t, kTileCells> keys;  // NOLINT(*-member-init)
  for (std::int64_t first = 0; first < rows_; first += kTileCells) {
    const std::int64_t count = std::min(kTileCells, rows_ - first);
    std::uint16_t* const groups = &groups_[first];
    cells.for_each(begin + first, begin + first + count,
                   [&](std::int64_t i, std::string_view cell) {
                     groups[i] = slots_[home(keys[i] = cell_key(cell, text_end))];
                   });
    std::uint64_t misses = 0;
#pragma GCC unroll 8
    for (std::int64_t i = count - 1; i >= 0; --i) {
      misses = (2 * misses) + std::uint64_t{keys_[groups[i]] != keys[i]};
    }
    for (; misses != 0; misses &= misses - 1) {
      const int i = std::countr_zero(misses);
      if (keys[i] == keys_[0]) {
        groups[i] = 0;
        continue;
      }
      std::size_t at = home(keys[i]);
      while (slots_[at] != 0 && keys_[slots_[at]] != keys[i]) at = (at + 1) & last_slot;
      if (slots_[at] == 0) slots_[at] = add_group(keys[i], first + i);
      groups[i] = slots_[at];
    }
#pragma GCC unroll 8
    for (std::int64_t i = 0; i < count; ++i) ++times_[groups[i]];
  }
}

std::uint16_t CellGroups::add_group(std::uint64_t key, std::int64_t row) {
  keys_[size_] = key;
  firsts_[size_] = row;
  times_[size_] = 0;
  return size_++;
}

void CellGroups::spread(const Word* by_group, Word* by_row) const {
#pragma GCC unroll 8
  for (const std::size_t group : std::span(groups_).first(rows_)) *by_row++ = by_group[group];
}

}  // namespace hotrow::trainer
