// The CPU kernels, which are compiled once for each instruction set. They take pointers and sizes,
// and do not allocate, start threads or throw. They use no standard containers or algorithms: the
// linker would share those among the instruction sets.
#pragma once

#include <cstddef>
#include <cstdint>

#include "common/addends.h"
#include "common/bags.h"
#include "common/fresh_rows.h"
#include "common/ngram.h"
#include "common/optimizers.h"
#include "common/token_hash.h"

namespace hotrow::cpu {

inline constexpr std::int64_t kMostRowsAhead = 32;

/// Whether the rows of such an array are best prefetched from far ahead, into the second-level
/// cache. That can wait for more lines at once than the first, but is of no use for what it holds.
HOTROW_INLINE bool is_beyond_cache(std::int64_t rows, std::int64_t stride) {
  return __builtin_fabs(static_cast<double>(rows) * static_cast<double>(stride)) > 1 << 20;
}

struct Gather {
  std::int64_t stride = 0;  ///< Bytes from one row to the next
  std::int64_t row_bytes = 0;
  /// If not 0, the same ids are used this many bytes further on, and those rows are prefetched.
  std::int64_t slab_ahead = 0;
  bool stream = false;    ///< Write past the cache
  bool is_large = false;  ///< The table: see `is_beyond_cache`
};

/// A row's addends are added in order, in pieces of so many, and then the pieces in order. Threads
/// can thus share a hot row, and still give the same bits.
inline constexpr std::int64_t kPieceAddends = 1024;

/// Ids by row. Group `g` is `entries[starts[g]]` up to `entries[starts[g + 1]]`; an entry's bits
/// under `position_mask` are its place among the ids, and rise within a group.
struct Groups {
  const std::int64_t* rows = nullptr;
  const std::int64_t* starts = nullptr;
  const std::uint64_t* entries = nullptr;
  std::uint64_t position_mask = 0;
  std::int64_t count = 0;
  bool by_offset = false;    ///< Entries hold the offsets of their addends instead of their places
  std::int64_t singles = 0;  ///< At least so many, from the first on, have one entry each

  /// How many ids a group stands for, given `Addends::times`.
  [[nodiscard]] HOTROW_INLINE double ids_in(std::int64_t group, const double* times) const {
    if (times == nullptr) return static_cast<double>(starts[group + 1] - starts[group]);
    double total = 0;
    for (std::int64_t at = starts[group]; at < starts[group + 1]; ++at) {
      total += times[entries[at] & position_mask];
    }
    return total;
  }
};

/// The ids whose rows fall to one of several threads, or all of them.
struct Share {
  const std::uint8_t* owners = nullptr;  ///< For each id, and for up to 63 more
  std::uint8_t owner = 0;
};

enum class SumInto : std::uint8_t {
  kAddToRows,  ///< One addend after another, and not in pieces
  kSetRows,
  kList,  ///< The groups go to rows 0, 1, 2, ...
};

struct TableRows {
  const std::byte* data;
  DType dtype;
  int bits;  ///< 8 or 4 for packed rows, else 0
  std::int64_t width;
  std::int64_t stride;
  bool is_large;  ///< See `is_beyond_cache`
};

/// One feature: its offsets start at its own first bag.
struct FeatureBags {
  TableRows table;
  BagList bags;
  std::int64_t skip;
  Pooling mode;
};

struct PooledRows {
  std::byte* data;
  DType dtype;
  std::int64_t stride;
};

struct Counting {
  static constexpr std::int64_t kDigit = 1024;
  std::int64_t* prev_iter;
  double* counter;
  std::int64_t iteration;
  double halflife;
  /// The decay over a gap of `a * kDigit + b` is `long_decays[a] * short_decays[b]`.
  const double* short_decays = nullptr;
  const double* long_decays = nullptr;
  std::uint64_t tabled_gaps = 0;  ///< Gaps from this on are worked out one by one
};

struct FeatureRows {
  const std::byte* data;
  DType dtype;
  std::int64_t count;
  std::int64_t stride;
};

struct Slice {
  const std::byte* data;
  DType dtype;
  std::int64_t rows;
  std::int64_t columns;
  std::int64_t row_stride;
  std::int64_t column_stride;
};

/// Memory that is wanted next.
struct Upcoming {
  const std::byte* data = nullptr;
  std::int64_t bytes = 0;
};

/// Memory for one slice, in integers as wide as its sum type. `pitch` fills whole cache lines.
struct Matching {
  void* keys;     ///< `[rows, pitch]`: ordered as the slice's values
  void* offers;   ///< `[pitch]`
  void* holders;  ///< `[pitch]`: the result, each column's row, or `rows` for none
  std::int64_t pitch;
  Upcoming upcoming[2];  ///< Prefetched during the match, which itself waits for no memory
};

using ConvertKernel = void(const std::byte* from, DType from_type, std::byte* to, DType to_type,
                           std::int64_t count);
using AllBelowKernel = bool(const std::int64_t* ids, std::int64_t count, std::int64_t limit);
/// For offsets that start at 0.
using NeverFallsKernel = bool(const std::int64_t* offsets, std::int64_t count);
using LargestMagnitudeKernel = double(const std::byte* values, DType dtype, std::int64_t count);
/// A run of sorted entries starts where the bits above `shift` change.
using CountRunsKernel = std::int64_t(const std::uint64_t* entries, std::int64_t begin,
                                     std::int64_t end, int shift);
using ListRunsKernel = std::int64_t(const std::uint64_t* entries, std::int64_t begin,
                                    std::int64_t end, int shift, std::int64_t* rows,
                                    std::int64_t* starts);
/// Writes zeros past the cache.
using StreamZerosKernel = void(std::byte* out, std::int64_t bytes);
using GatherKernel = void(const Gather& plan, const std::byte* table, const std::int64_t* ids,
                          std::int64_t count, std::byte* out);
/// For addends of 32 or 64 bits, one for each id. It adds those of the share.
using AddRowsKernel = void(const std::int64_t* ids, std::int64_t count, Share share,
                           const Addends& addends, std::byte* out);
using SumGroupsKernel = void(const Groups& groups, std::int64_t first, std::int64_t last,
                             const Addends& addends, SumInto into, std::byte* out, DType out_type);
/// `scratch` holds `kMostRowsAhead` rows of sums.
using UpdateGroupsKernel = void(const Groups& groups, const Addends& addends, const Update& update,
                                std::byte* table, DType dtype, std::byte* scratch);
/// Entry `i` is row `rows[i]` or, if that is null, row `i`.
using CatchUpKernel = void(const MovingRows& table, const Gaps& gaps, const std::int64_t* rows,
                           const std::uint16_t* stamps, std::int64_t first, std::int64_t last);
using StartRowKernel = void(const FreshRows& fresh, std::int64_t row);
using PoolBagsKernel = void(const FeatureBags& feature, std::int64_t first, std::int64_t last,
                            const PooledRows& out);
/// Writes, for each column of each bag, the position of its largest entry, plus `shift`.
using FindWinnersKernel = void(const FeatureBags& feature, std::int64_t first, std::int64_t last,
                               std::int64_t shift, std::int64_t* winners, std::int64_t pitch);
using DotBagsKernel = void(const FeatureBags& feature, std::int64_t first, std::int64_t last,
                           const std::byte* grad, std::int64_t grad_stride, std::byte* out);
using PackRowKernel = void(const float* values, std::int64_t width, int bits, std::byte* out);
using CountRowsKernel = void(Counting counting, const std::int64_t* ids, std::int64_t count);
using EncodeNGramsKernel = void(const FeatureRows& features, const NGramDigit* digits,
                                std::int64_t digit_count, std::int64_t* out);
/// For the tokens from `begin` to `end`, counted through all sequences.
using HashNGramsKernel = void(const TokenHashing& hashing, std::int64_t begin, std::int64_t end,
                              const HashHead* heads, std::int64_t head_count, std::int64_t* out);
/// False if it gave up, leaving the keys: sorting them is then quicker.
using MatchSliceKernel = bool(const Slice& slice, const Matching& matching);

struct Kernels {
  ConvertKernel* convert;
  AllBelowKernel* all_below;
  NeverFallsKernel* never_falls;
  LargestMagnitudeKernel* largest_magnitude;
  CountRunsKernel* count_runs;
  ListRunsKernel* list_runs;
  StreamZerosKernel* stream_zeros;
  GatherKernel* gather;
  AddRowsKernel* add_rows;
  SumGroupsKernel* sum_groups;
  UpdateGroupsKernel* update_groups;
  CatchUpKernel* catch_up;
  StartRowKernel* start_row;
  PoolBagsKernel* pool_bags;
  FindWinnersKernel* find_winners;
  DotBagsKernel* dot_bags;
  PackRowKernel* pack_row;
  CountRowsKernel* count_rows;
  EncodeNGramsKernel* encode_ngrams;
  HashNGramsKernel* hash_ngrams;
  MatchSliceKernel* match_slice;
};

#ifdef HOTROW_ISA
namespace HOTROW_ISA {
ConvertKernel convert;
AllBelowKernel all_below;
NeverFallsKernel never_falls;
LargestMagnitudeKernel largest_magnitude;
CountRunsKernel count_runs;
ListRunsKernel list_runs;
StreamZerosKernel stream_zeros;
GatherKernel gather;
AddRowsKernel add_rows;
SumGroupsKernel sum_groups;
UpdateGroupsKernel update_groups;
CatchUpKernel catch_up;
StartRowKernel start_row;
PoolBagsKernel pool_bags;
FindWinnersKernel find_winners;
DotBagsKernel dot_bags;
PackRowKernel pack_row;
CountRowsKernel count_rows;
EncodeNGramsKernel encode_ngrams;
HashNGramsKernel hash_ngrams;
MatchSliceKernel match_slice;
extern const Kernels kKernels;
}  // namespace HOTROW_ISA
#endif

}  // namespace hotrow::cpu
