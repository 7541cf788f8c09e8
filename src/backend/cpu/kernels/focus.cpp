// Greedy matching without a sort. Each row proposes to the best column where it beats the offer
// that stands, and a row that is outbid proposes again. All rows and columns rank cells by one
// order, so this has a single outcome, in whatever order rows propose: the greedy one.
#include "backend/cpu/kernels/kernels.h"
#include "backend/cpu/simd/formats.h"
#include "backend/cpu/simd/memory.h"

namespace hotrow::cpu::HOTROW_ISA {
namespace {

/// Prefetches the next `bytes` of the first range that has any left.
HOTROW_INLINE void prefetch_some(Upcoming& first, Upcoming& second, std::int64_t bytes) {
  if (first.bytes <= 0) {
    first = second;
    second.bytes = 0;
  }
  for (std::int64_t at = 0; at < min(bytes, first.bytes); at += 64) {
    prefetch(displaced(first.data, at));
  }
  first = {displaced(first.data, bytes), first.bytes - bytes};
}

template <class Key>
class Auction {
 public:
  using V = Vec<Key>;
  static constexpr Key kHighest = static_cast<std::make_unsigned_t<Key>>(-1) >> 1;
  static constexpr Key kNoCell = -kHighest - 1;
  static constexpr Key kNoOffer = kNoCell + 1;
  static constexpr Key kNan = kNoCell + 2;

  Auction(const Slice& slice, const Matching& matching)
      : keys_(static_cast<Key*>(matching.keys)),
        offers_(static_cast<Key*>(matching.offers)),
        holders_(static_cast<Key*>(matching.holders)),
        pitch_(matching.pitch),
        rows_(static_cast<Key>(slice.rows)),
        columns_(static_cast<Key>(slice.columns)) {}

  /// Turns the slice into integers that order as its values do.
  template <class T>
  void read_keys(const Slice slice) const {
    constexpr Key kInfinity = __builtin_bit_cast(Key, static_cast<Sum<T>>(__builtin_inf()));
    for (std::int64_t row = 0; row < slice.rows; ++row) {
      const std::byte* from = slice.data + (row * slice.row_stride);
      for_each_vector<Key>(slice.columns, [&](std::int64_t at, int lanes) {
        const std::byte* cells = from + (at * slice.column_stride);
        T gathered[kLanes<Key>];
        if (slice.column_stride != sizeof(T)) {
          for (int i = 0; i < lanes; ++i) gathered[i] = read<T>(cells + (i * slice.column_stride));
          cells = reinterpret_cast<const std::byte*>(gathered);
        }
        const auto bits = bit_cast<V>(load<T>(cells, lanes));
        const V size = bits & kHighest;
        V key = size > kInfinity ? splat(kNan) : (bits < 0 ? -size : size);
        if (lanes < kLanes<Key>) key = iota<Key>() < lanes ? key : splat(kNoCell);
        write(keys_ + (row * pitch_) + at, key);
      });
    }
  }

  [[nodiscard]] bool run(Upcoming first, Upcoming second) const {
    for (Key at = 0; at < columns_; at += kLanes<Key>) {
      write(offers_ + at, splat(kNoOffer));
      write(holders_ + at, splat(rows_));
    }
    // Proposals in one round do not wait for each other, which keeps the CPU busy.
    constexpr int kRound = 8;
    // Past this many, a sort is quicker: it costs about as much for a cell as we do for 64 vectors.
    std::int64_t proposals_left = std::int64_t{rows_} * 16 * kLanes<Key>;
    Key waiting[kRound + 1];
    Bid bids[kRound];
    int count = 0;
    for (Key next = 0; next < rows_ || count > 0;) {
      while (count < kRound && next < rows_) waiting[count++] = next++;
      proposals_left -= count;
      if (proposals_left < 0) return false;
      for (int i = 0; i < count; ++i) {
        prefetch_some(first, second, pitch_ * sizeof(Key));
        bids[i] = best_bid(waiting[i]);
      }
      int losers = 0;
      for (int i = 0; i < count; ++i) {
        if (bids[i].key == kNoCell) continue;
        waiting[losers] = settle(waiting[i], bids[i]);
        losers += static_cast<int>(waiting[losers] != rows_);
      }
      count = losers;
    }
    return true;
  }

 private:
  struct Bid {
    Key key;
    Key column;
  };

  [[nodiscard]] HOTROW_INLINE Bid best_bid(Key row) const {
    const Key* keys = keys_ + (row * pitch_);
    V best = splat(kNoCell);
    V best_column{};
    V column = iota<Key>();
    for (Key at = 0; at < columns_; at += kLanes<Key>, column += kLanes<Key>) {
      const auto key = read<V>(keys + at);
      // A true comparison is -1, so an earlier row also wins a tie.
      const V to_beat = read<V>(offers_ + at) + (read<V>(holders_ + at) > row);
      const auto better = key > max(to_beat, best);
      best = better ? key : best;
      best_column = better ? column : best_column;
    }
    const Key top = reduce_max(best);
    return {top, reduce_min(best == top ? best_column : splat(kHighest))};
  }

  /// Returns the row that is left without a column, or `rows_`.
  [[nodiscard]] HOTROW_INLINE Key settle(Key row, Bid bid) const {
    const Key holder = holders_[bid.column];
    const Key offer = offers_[bid.column];
    const Key swap = (holder ^ row) & -static_cast<Key>(bid.key > offer - (row < holder));
    offers_[bid.column] = max(offer, bid.key);
    holders_[bid.column] = holder ^ swap;
    return row ^ swap;
  }

  Key* keys_;
  Key* offers_;
  Key* holders_;
  std::int64_t pitch_;
  Key rows_;
  Key columns_;
};

}  // namespace

bool match_slice(const Slice& slice, const Matching& matching) {
  return visit_float(slice.dtype, [&]<class T>(T) {
    using Key = std::conditional_t<sizeof(Sum<T>) == 8, std::int64_t, std::int32_t>;
    const Auction<Key> auction(slice, matching);
    auction.template read_keys<T>(slice);
    return auction.run(matching.upcoming[0], matching.upcoming[1]);
  });
}

}  // namespace hotrow::cpu::HOTROW_ISA
