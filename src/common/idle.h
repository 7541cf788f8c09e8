// Idle rows: those that a batch does not name. Under a rule with momentum or decay they move all
// the same. They are left stale, and catch up when they are next needed.
#pragma once

#include <cstddef>
#include <cstdint>

#include "common/hash.h"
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

/// From the seed of the last update. No row has this number, so the noise is not that update's.
HOTROW_INLINE std::uint64_t catch_up_seed(std::uint64_t seed) { return mix64(seed, ~0ULL); }

/// A table on a GPU, where its stamps and its history are too.
struct StampedRows {
  MovingRows rows;
  std::int64_t height = 0;
  std::int32_t* stamps = nullptr;
  Gaps gaps = {};
};

/// All that has happened to the rows of one stamp, in the type of their table's sums. `V` is one
/// number or a vector of them.
template <class Real>
struct Missed {
  HOTROW_INLINE Missed(const Gaps& gaps, std::int32_t stamp) {
    const Gap& gap = gaps.by_stamp[stamp];
    const RowMap map = gap.map.then(gaps.by_block[stamp / Gaps::kBlock]);
    exact_ww = map.ww;
    ww = factor(map.ww);
    wm = factor(map.wm);
    mw = factor(map.mw);
    mm = factor(map.mm);
    vv = factor(map.vv);
    for (int k = 0; k < 2; ++k) {
      q[k] = factor(map.ww * gap.q[k]);
      e[k] = static_cast<Real>(gap.e[k]);
    }
    least_root = gap.least_root;
  }

  /// `ww * coast(roots)`, for roots from `least_root` up.
  template <class V>
  [[nodiscard]] HOTROW_INLINE V coast(V roots) const {
    return (q[0] / (roots + e[0])) + (q[1] / (roots + e[1]));
  }

  /// The same for any roots, term by term.
  template <class V>
  HOTROW_INLINE static V coast_exactly(const Gaps& gaps, std::int32_t stamp, double decay,
                                       V roots) {
    V sum{};
    double momentum = 1;
    double root_vv = 1;
    for (std::int32_t at = stamp; at < gaps.by_stamp[stamp].end; ++at) {
      const IdleStep& step = gaps.steps[at];
      momentum *= step.map.mm;
      root_vv *= step.root_vv;
      decay /= step.map.ww;
      sum += factor(step.rate * momentum * decay) /
             ((roots * factor(root_vv)) + static_cast<Real>(step.eps));
    }
    return sum;
  }

  /// A factor that is too small to count becomes 0, which spares the CPU denormal numbers.
  HOTROW_INLINE static Real factor(double value) {
    return __builtin_fabs(value) < 1e-30 ? 0 : static_cast<Real>(value);
  }

  double exact_ww;  ///< The `decay` of `coast_exactly`
  Real ww, wm, mw, mm, vv;
  Real q[2], e[2];
  Real least_root;
};

}  // namespace hotrow
