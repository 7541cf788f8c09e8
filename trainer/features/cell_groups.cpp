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

[[gnu::flatten]] void CellGroups::assign(const TextColumn& cells, std::int64_t begin,
                                         std::int64_t end) {
  begin_ = begin;
  rows_ = end - begin;
  const std::size_t slots = std::bit_ceil(static_cast<std::size_t>(4 * rows_));
  const int shift = std::countl_zero(slots - 1);
  std::fill_n(slots_.begin(), slots, 0);
  const char* const text_end = std::to_address(cells.joined(end).end());
  // For now, `keys_` has each row's key, and `groups_` its slot.
  cells.for_each(begin, end, [&](std::int64_t i, std::string_view cell) {
    const std::uint64_t key = keys_[i + 1] = cell_key(cell, text_end);
    groups_[i] = (key * 0x9E3779B97F4A7C15) >> shift;
  });
  std::size_t size = 0;
  for (std::int64_t i = 0, rows = rows_; i < rows; ++i) {
    // Whether a cell is new cannot be predicted, so each starts a group that is kept only if it is.
    const std::size_t fresh = size + 1;
    const std::uint64_t key = keys_[fresh] = keys_[i + 1];
    firsts_[fresh] = i;
    times_[fresh] = 0;
    const auto group_at = [&](std::size_t at) -> std::size_t {
      return slots_[at] | (fresh & -static_cast<std::size_t>(slots_[at] == 0));
    };
    std::size_t at = groups_[i];
    while (keys_[group_at(at)] != key) [[unlikely]] {
      at = (at + 1) & (slots - 1);
    }
    const std::size_t group = group_at(at);
    size += static_cast<std::size_t>(slots_[at] == 0);
    groups_[i] = slots_[at] = group;
    ++times_[group];
  }
  size_ = static_cast<std::int64_t>(size);
}

void CellGroups::spread(const Word* by_group, Word* by_row) const {
#pragma GCC unroll 8
  for (const std::ptrdiff_t group : std::span(groups_).first(rows_))
    *by_row++ = by_group[group - 1];
}

}  // namespace hotrow::trainer
