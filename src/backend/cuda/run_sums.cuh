// Adds up the terms of a run, in an order that depends on the sorted ids alone.
//
// One team would be slow on a long run. So each aligned chunk of 32 entries that lies within a run
// is summed first, by a team of its own, then each chunk of 32 such chunks, and so on.
#pragma once

#include "backend/cuda/formats.cuh"
#include "backend/cuda/group.cuh"

namespace hotrow::cuda {

/// Terms are of type `T`, and a lane takes `N` columns at once.
template <class T, int N>
class RunSums {
 public:
  using Real = Sum<T>;
  using Sums = Pack<Real, N>;

  /// Each of the `slabs` has terms of its own. `widest` is the largest width of a table.
  RunSums(const CudaBackend& device, const RowGroups& row_groups, const Terms& terms,
          std::int64_t widest, std::int64_t slabs = 1);

  /// `sums` plus the run's terms, from `column` on.
  __device__ Sums operator()(const Run& run, std::int64_t column, Sums sums = {},
                             std::int64_t slab = 0) const {
    std::int64_t begin = run.begin;
    std::int64_t end = run.end;
    for (int level = 0; begin < end; ++level) {
      // The whole chunks in the middle are left to the next level.
      const std::int64_t first_chunk = (begin + kChunk - 1) / kChunk;
      const std::int64_t chunks = end / kChunk > first_chunk ? (end / kChunk) - first_chunk : 0;
      sums = add(level, {begin, end, first_chunk * kChunk, chunks * kChunk}, column, sums, slab);
      begin = first_chunk;
      end = first_chunk + chunks;
    }
    return sums;
  }

  /// Sums one chunk of the level below `level`, if it lies within a run.
  __device__ void sum_chunk(int level, std::int64_t item, Team team) const {
    const std::int64_t chunks = size_of_level(level);
    const std::int64_t chunk = item % chunks;
    const std::int64_t first = chunk << (kChunkBits * level);
    if (!groups.is_within_run(first, ((chunk + 1) << (kChunkBits * level)) - 1)) return;
    const std::int64_t width = groups.ranges[groups.table_at(first)].width;
    for (std::int64_t column = team.lane * N; column < width; column += team.size * N) {
      *reinterpret_cast<Sums*>(levels_[level] + (item * pitch_) + column) =
          add(level - 1, {chunk * kChunk, (chunk + 1) * kChunk, 0, 0}, column, {}, item / chunks);
    }
  }

  RowGroups groups;

 private:
  static constexpr int kChunkBits = 5;
  static constexpr std::int64_t kChunk = 1 << kChunkBits;
  static constexpr int kLevels = 7;  // Enough for 2^31 ids

  /// From `begin` to `end`, less `gap` items from `gap_start` on.
  struct Items {
    std::int64_t begin;
    std::int64_t end;
    std::int64_t gap_start;
    std::int64_t gap;

    __device__ std::int64_t size() const { return end - begin - gap; }
    __device__ std::int64_t operator[](std::int64_t i) const {
      return begin + i + (begin + i < gap_start ? 0 : gap);
    }
  };

  HOTROW_INLINE std::int64_t size_of_level(int level) const {
    return groups.sorted.count >> (kChunkBits * level);
  }

  /// Level 0 is the terms themselves.
  __device__ Sums add(int level, const Items& items, std::int64_t column, Sums sums,
                      std::int64_t slab) const {
    const std::int64_t before = slab * size_of_level(level);
    if (level == 0) {
#pragma unroll 4
      for (std::int64_t i = 0; i < items.size(); ++i) {
        add_term(groups.sorted.positions[items[i]], before, column, sums);
      }
      return sums;
    }
#pragma unroll 4
    for (std::int64_t i = 0; i < items.size(); ++i) {
      const std::int64_t at = before + items[i];
      const Sums part = *reinterpret_cast<const Sums*>(levels_[level] + (at * pitch_) + column);
      for (int k = 0; k < N; ++k) sums.at[k] += part.at[k];
    }
    return sums;
  }

  __device__ void add_term(std::int64_t position, std::int64_t before, std::int64_t column,
                           Sums& sums) const {
    const std::int64_t start = column + (terms_.offsets != nullptr ? terms_.offsets[position]
                                                                   : (before + position) * pitch_);
    const auto term = *reinterpret_cast<const Pack<T, N>*>(terms_.data + (start * sizeof(T)));
    const Real scale =
        terms_.scales != nullptr ? static_cast<const Real*>(terms_.scales)[position] : 1;
    for (int k = 0; k < N; ++k) {
      if constexpr (std::is_floating_point_v<T>) {
        if (terms_.winners != nullptr && terms_.winners[start + k] != position) continue;
        sums.at[k] = fma(scale, term.at[k], sums.at[k]);
      } else {
        sums.at[k] += widen(term.at[k]);
      }
    }
  }

  Terms terms_;
  std::int64_t pitch_;
  Real* levels_[kLevels] = {};
};

template <class T, int N>
struct SumChunks {
  RunSums<T, N> sums;
  int level;

  __device__ void operator()(std::int64_t item, Team team) const {
    sums.sum_chunk(level, item, team);
  }
};

template <class T, int N>
RunSums<T, N>::RunSums(const CudaBackend& device, const RowGroups& row_groups, const Terms& terms,
                       std::int64_t widest, std::int64_t slabs)
    : groups(row_groups), terms_(terms), pitch_(widest) {
  for (int level = 1; size_of_level(level) > 0; ++level) {
    const std::int64_t chunks = slabs * size_of_level(level);
    levels_[level] = device.scratch<Real>(chunks * pitch_);
    for_each_team(device, chunks, widest / N, SumChunks<T, N>{*this, level});
  }
}

/// Whether lanes may take `kWide` columns of these terms at once.
inline bool terms_suit_packs(const Terms& terms) {
  return (terms.width | terms.offset_unit) % kWide == 0 &&
         suit_packs(size_of(terms.dtype), terms.data);
}

}  // namespace hotrow::cuda
