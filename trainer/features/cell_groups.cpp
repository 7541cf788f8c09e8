#include "trainer/features/cell_groups.h"

#include <algorithm>
#include <bit>
#include <cstring>

#include "trainer/features/keys.h"

namespace hotrow::trainer {
namespace {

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

// Each loop is short, and only two values that share a slot cause a branch.
[[gnu::flatten]] void CellGroups::assign(const TextColumn& cells, std::int64_t begin,
                                         std::int64_t end) {
  begin_ = begin;
  const std::int64_t rows = rows_ = end - begin;
  const int shift = std::countl_zero((kSlotsForARow * std::max<std::uint64_t>(rows, 1)) - 1);
  const char* const text_end = std::to_address(cells.joined(end).end());
  // For now, `leaders_` has each row's slot.
  cells.for_each(begin, end, [&](std::int64_t i, std::string_view cell) {
    const std::uint64_t key = keys_[i] = cell_key(cell, text_end);
    leaders_[i] = (key * kGoldenRatio) >> shift;
  });
#pragma GCC unroll 8
  for (std::int64_t i = rows - 1; i >= 0; --i) slots_[leaders_[i]] = i;
  std::fill_n(followers_.begin(), rows, 0);
  std::fill_n(rivals_.begin(), rows, 0);
  std::size_t size = 0;
#pragma GCC unroll 4
  for (std::int64_t i = 0; i < rows; ++i) {
    std::int64_t leader = slots_[leaders_[i]];
    while (keys_[leader] != keys_[i]) [[unlikely]] {
      const std::int64_t rival = rivals_[leader];
      leader = rivals_[leader] = rival != 0 ? rival : i;
    }
    leaders_[i] = leader;
    ++followers_[leader];
    firsts_[size] = i;
    size += static_cast<std::size_t>(leader == i);
  }
  size_ = static_cast<std::int64_t>(size);
  for (std::size_t group = 0; group < size; ++group) times_[group] = followers_[firsts_[group]];
}

void CellGroups::spread(const Word* by_group, Word* by_row) const {
#pragma GCC unroll 4
  for (const std::size_t first : std::span(firsts_).first(size_)) by_row[first] = *by_group++;
  Word* next = by_row;
#pragma GCC unroll 8
  for (const std::size_t leader : std::span(leaders_).first(rows_)) *next++ = by_row[leader];
}

}  // namespace hotrow::trainer
