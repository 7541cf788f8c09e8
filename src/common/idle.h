// Idle rows: those that a batch does not name. Under a rule with momentum or decay they move all
// the same. They are left stale, and catch up when they are next needed.
#pragma once

#include <cstddef>
#include <cstdint>

#include "common/portable.h"
#include "hotrow/dtype.h"

namespace hotrow {

/// A linear map of a weight `w` and its moments `m` and `v`: the new `w` is `ww * w + wm * m`, the
/// new `m` is `mw * w + mm * m`, and the new `v` is `vv * v`.
struct RowMap {
  double ww = 1;
  double wm = 0;
  double mw = 0;
  double mm = 1;
  double vv = 1;

  [[nodiscard]] HOTROW_INLINE RowMap then(const RowMap& next) const {
    return {(next.ww * ww) + (next.wm * mw), (next.ww * wm) + (next.wm * mm),
            (next.mw * ww) + (next.mm * mw), (next.mw * wm) + (next.mm * mm), next.vv * vv};
  }
};

/// What one step does to an idle row: `map`, and then `w -= rate * m / (sqrt(v) + eps)`. Only a
/// rule with two moments has a rate, and its map must be diagonal and positive in `ww`.
struct IdleStep {
  RowMap map;
  double rate = 0;
  double eps = 0;
  double root_vv = 1;  ///< The history fills this in
};

/// What the steps since some step have done to a row that was `w`, `m` and `v` then: `map`, and
/// `w -= ww * m * coast(sqrt(v))`. There `coast(x)` has a term `q / (x + e)` for each step before
/// `end`, and is within 1e-7 of the two terms here if `x` is at least `least_root`.
struct Gap {
  RowMap map;
  double q[2] = {0, 0};
  double e[2] = {1, 1};
  float least_root = 0;
  std::int32_t end = 0;
};

/// A table's history as the kernels read it. A row's stamp is the number of steps that it has had.
struct Gaps {
  static constexpr int kBlock = 64;

  const Gap* by_stamp;
  /// Old gaps are left as they are. For each `kBlock` of them, this is what has happened since.
  const RowMap* by_block;
  const IdleStep* steps;
  std::int32_t now;
};

/// A table and its moments.
struct MovingRows {
  std::byte* weights = nullptr;
  DType dtype = DType::kFloat32;
  std::int64_t width = 0;
  float* moments[2] = {};  ///< Null for one that the rule lacks
  std::int64_t moment_pitch = 0;
  std::uint64_t seed = 0;  ///< For stochastic rounding
};

}  // namespace hotrow
