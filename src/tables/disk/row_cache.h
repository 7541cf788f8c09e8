// The rows in memory. The kernels see the cache as one table, whose ids are its slots.
#pragma once

#include <functional>
#include <vector>

#include "tables/disk/file.h"
#include "tables/disk/rows.h"
#include "tables/update.h"

namespace hotrow::disk {

/// One use of the cache. Batches are numbered as they come.
struct Visit {
  std::uint32_t batch;
  std::uint32_t first_pinned;  ///< The rows of this batch and later ones are the last to go
  bool counts;                 ///< Whether it adds to the rows' counts
  bool is_prefetch;            ///< It gives up, rather than evict a pinned row
};

/// A batch's rows that are not in the cache.
struct Misses {
  std::vector<Key> keys;                ///< Each once
  std::vector<std::int64_t> positions;  ///< In the batch
  std::int64_t hits = 0;                ///< The distinct rows that are

  [[nodiscard]] std::int64_t rows_needed() const { return hits + std::ssize(keys); }
};

/// Keeps the rows of one width whose decayed counts are the highest, with their optimiser's state.
class RowCache {
 public:
  /// What a slot takes beside its row.
  static constexpr std::int64_t kBookkeeping = 52;
  using Load = std::function<void(std::span<const Move>, const RowArrays&, const Meanwhile&)>;
  using WriteBack = std::function<void(std::span<const Move>, const RowArrays&)>;

  RowCache(const RowLayout& layout, std::int64_t capacity, Load load, WriteBack store);

  [[nodiscard]] std::int64_t capacity() const { return capacity_; }
  [[nodiscard]] const RowArrays& arrays() const { return arrays_; }
  [[nodiscard]] TableState state() const;

  /// Finds the number of each key's slot, and pins it. `is_guessed` says that they were found
  /// before.
  Misses find(Keys keys, std::span<std::int64_t> numbers, const Visit& visit, bool is_guessed);
  /// Loads the misses, and completes `numbers`. False if a prefetch found no room. If it throws, no
  /// row is lost.
  bool admit(const Misses& misses, std::span<std::int64_t> numbers, const Visit& visit);
  /// The same as `find`, with -1 for a miss, and without any change.
  void peek(Keys keys, std::int64_t* slots) const { find_places(places_, keys, slots); }

  /// For the stochastic rounding of these slots' rows.
  [[nodiscard]] std::uint64_t* noise_keys() const { return noise_keys_.data(); }
  void mark_changed(std::span<const std::int64_t> numbers);
  /// Stores all rows that have changed.
  void flush();

 private:
  struct Slot {
    Key key;
    float count;  ///< In units of `unit_`
    std::uint32_t batch;
  };

  [[nodiscard]] Slot* slots() const { return reinterpret_cast<Slot*>(slots_.data()); }
  [[nodiscard]] bool* changed() const { return reinterpret_cast<bool*>(changed_.data()); }
  void decay(std::int64_t ids);
  std::vector<std::int64_t> coldest(std::int64_t count, const Visit& visit);
  void evict(std::span<const std::int64_t> numbers);
  void store(std::span<const std::int64_t> numbers);

  std::int64_t capacity_;
  Load load_;
  WriteBack store_;
  Buffer weights_;
  Buffer moments_;
  Buffer counter_;
  Buffer prev_iter_;
  RowArrays arrays_;
  Buffer slots_;
  Buffer changed_;
  Scratch<std::uint64_t> noise_keys_;
  Places places_;
  std::int64_t used_ = 0;           // The slots from here on never were
  std::vector<std::int64_t> free_;  // Those before it that hold no row
  bool has_overflowed_ = false;
  std::int64_t hand_ = 0;
  // What a touch adds. It doubles with each half-life, which decays all counts without a visit.
  float unit_ = 1;
};

}  // namespace hotrow::disk
