// Adds up the addends of a run, in an order that depends on the sorted ids alone.
//
// One team would be slow on a long run. So each aligned chunk of 32 entries that lies within a run
// is summed first, by a team of its own, then each chunk of 32 such chunks, and so on.
#pragma once

#include "backend/cuda/formats.cuh"
#include "backend/cuda/group.cuh"

namespace hotrow::cuda {

/// Whether `RunSums` may take these addends as whole packs of so many columns.
inline bool has_whole_packs(const RowAddends& gradient, int columns) {
  const Addends& addends = gradient.addends;
  return gradient.ids.empty() || ((addends.width | addends.offset_unit) % columns == 0 &&
                                  are_aligned(16, addends.data) && !gradient.is_maximum);
}

/// Addends are of type `T`, and a lane takes `N` columns at once. For `kWhole`, see `load`.
template <class T, int N, bool kWhole>
class RunSums {
 public:
  using Real = Sum<T>;
  using Sums = Pack<Real, N>;

  /// Launches the sums of the chunks. Each of the `slabs` has addends of its own.
  RunSums(const CudaBackend& device, const RowGroups& row_groups, std::int64_t slabs = 1);

  /// `sums` plus the run's addends, from `column` on.
  __device__ Sums operator()(const Run& run, std::int64_t column, Sums sums = {},
                             std::int64_t slab = 0) const {
    const Place place{groups.tables[run.table], column, slab};
    if (run.end - run.begin == 1) {
      add_addends<1>({run.first_value}, 1, place, sums);
      return sums;
    }
    Items items = items_outside_chunks(run.begin, run.end);
    add_entries(items, place, sums);
#pragma unroll 1
    for (int level = 1; items.gap > 0; ++level) {
      items =
          items_outside_chunks(items.gap_start / kChunk, (items.gap_start + items.gap) / kChunk);
      add_chunks(level, items, place, sums);
    }
    return sums;
  }

  /// A block sums 32 chunks of this level, and then their sums into a chunk of the next.
  __device__ void sum_chunks(int level, std::int64_t item) const {
    const std::int64_t blocks = divide_up(size_of_level(level), kChunk);
    const std::int64_t slab = item / blocks;
    const auto block = static_cast<std::uint32_t>(item % blocks);
    const int shift = team_shift(divide_up(groups.widest, N));
    const std::uint32_t team = threadIdx.x >> shift;
    for (std::uint32_t n = team; n < kChunk; n += kBlockThreads >> shift) {
      sum_chunk(level, slab, (block * kChunk) + n, Team(shift));
    }
    __syncthreads();
    if (team == 0) sum_chunk(level + 1, slab, block, Team(shift));
  }

  RowGroups groups;

 private:
  static constexpr int kChunkBits = 5;
  static constexpr std::uint32_t kChunk = 1 << kChunkBits;
  static constexpr int kLevels = 7;  // Enough for 2^31 ids
  /// The rows that a lane has on their way: 64 bytes of them.
  static constexpr int kTogether = sizeof(Pack<T, N>) > 16 ? 2 : 4;

  /// Some columns of a table's addends.
  struct Place {
    const GroupedTable& table;
    std::int64_t column;
    std::int64_t slab;

    __device__ std::int64_t left() const { return table.width - column; }
  };

  /// `count` items from `begin` on, passing over `gap` items from `gap_start` on.
  struct Items {
    std::uint32_t begin;
    std::uint32_t count;
    std::uint32_t gap_start;
    std::uint32_t gap;

    /// The last stands in for those past it, so that no load needs a branch.
    __device__ std::uint32_t operator[](std::uint32_t i) const {
      const std::uint32_t at = begin + (i < count ? i : count - 1);
      return at < gap_start ? at : at + gap;
    }
  };

  /// The whole chunks in the middle are left to the next level.
  __device__ static Items items_outside_chunks(std::uint32_t begin, std::uint32_t end) {
    const std::uint32_t first = (begin + kChunk - 1) / kChunk * kChunk;
    const std::uint32_t last = end / kChunk * kChunk;
    const std::uint32_t gap = last > first ? last - first : 0;
    return {begin, end - begin - gap, first, gap};
  }

  HOTROW_INLINE std::int64_t size_of_level(int level) const {
    return std::int64_t{groups.sorted.count} >> (kChunkBits * level);
  }

  __device__ Real* chunk_at(int level, std::uint32_t chunk, const Place& place) const {
    const std::int64_t number = (place.slab * size_of_level(level)) + chunk;
    return levels_[level] + (number * groups.widest) + place.column;
  }

  __device__ void sum_chunk(int level, std::int64_t slab, std::uint32_t chunk, Team team) const {
    if (chunk >= size_of_level(level)) return;
    const std::int64_t span = std::int64_t{1} << (kChunkBits * level);
    if (!groups.is_within_run(chunk * span, (chunk * span) + span - 1)) return;
    const GroupedTable& table = groups.tables[groups.table_of(groups.sorted.key(chunk * span))];
    const Items items{chunk * kChunk, kChunk, 0, 0};
    for (std::int64_t column = team.lane * N; column < table.width; column += team.size * N) {
      const Place place{table, column, slab};
      Sums sums{};
      level == 1 ? add_entries(items, place, sums) : add_chunks(level - 1, items, place, sums);
      store<kWhole>(chunk_at(level, chunk, place), sums, place.left());
    }
  }

  __device__ void add_entries(const Items& items, const Place& place, Sums& sums) const {
#pragma unroll 1
    for (std::uint32_t first = 0; first < items.count; first += kTogether) {
      Pack<std::uint32_t, kTogether> values;
      for (int i = 0; i < kTogether; ++i) values.at[i] = groups.sorted.value(items[first + i]);
      add_addends(values, items.count - first, place, sums);
    }
  }

  /// Adds the addends of the first `count` values. All loads are on their way before the first sum.
  template <int kCount>
  __device__ void add_addends(const Pack<std::uint32_t, kCount>& values, std::uint32_t count,
                              const Place& place, Sums& sums) const {
    std::int64_t starts[kCount];
    Real scales[kCount];
    Pack<T, N> addends[kCount];
    for (int i = 0; i < kCount; ++i) {
      const std::uint32_t value = values.at[i];
      starts[i] = groups.addend_numbers != nullptr ? groups.addend_numbers[value] : value;
      scales[i] = groups.scales != nullptr ? static_cast<const Real*>(groups.scales)[value] : 1;
    }
    for (int i = 0; i < kCount; ++i) {
      starts[i] = ((starts[i] + (place.slab * size_of_level(0))) * place.table.unit) + place.column;
      addends[i] = load<N, kWhole>(reinterpret_cast<const T*>(place.table.addends) + starts[i],
                                   place.left());
    }
    for (int i = 0; i < kCount; ++i) {
      if (static_cast<std::uint32_t>(i) >= count) break;
      for (int k = 0; k < N; ++k) {
        if constexpr (std::is_floating_point_v<T>) {
          const bool has_lost = !kWhole && place.table.has_winners && k < place.left() &&
                                groups.winners[starts[i] + k] != values.at[i];
          if (!has_lost) sums.at[k] = fma(scales[i], addends[i].at[k], sums.at[k]);
        } else {
          sums.at[k] += widen(addends[i].at[k]);
        }
      }
    }
  }

  __device__ void add_chunks(int level, const Items& items, const Place& place, Sums& sums) const {
    constexpr int kCount = sizeof(Sums) > 16 ? 2 : 4;
#pragma unroll 1
    for (std::uint32_t first = 0; first < items.count; first += kCount) {
      Sums parts[kCount];
      for (int i = 0; i < kCount; ++i) {
        parts[i] = load<N, kWhole>(chunk_at(level, items[first + i], place), place.left());
      }
      for (int i = 0; i < kCount; ++i) {
        if (first + i >= items.count) break;
        for (int k = 0; k < N; ++k) sums.at[k] += parts[i].at[k];
      }
    }
  }

  Real* levels_[kLevels] = {};  // Level 0 is the addends themselves
};

template <class Sums>
struct SumChunks {
  Sums sums;
  int level;

  __device__ void operator()(std::int64_t item) const { sums.sum_chunks(level, item); }
};

template <class T, int N, bool kWhole>
RunSums<T, N, kWhole>::RunSums(const CudaBackend& device, const RowGroups& row_groups,
                               std::int64_t slabs)
    : groups(row_groups) {
  if (groups.is_distinct || groups.widest == 0) return;
  for (int level = 1; size_of_level(level) > 0; ++level) {
    levels_[level] = device.scratch<Real>(slabs * size_of_level(level) * groups.widest);
  }
  for (int level = 1; size_of_level(level) > 0; level += 2) {
    for_each_block(device, slabs * divide_up(size_of_level(level), kChunk),
                   SumChunks<RunSums>{*this, level});
  }
}

}  // namespace hotrow::cuda
