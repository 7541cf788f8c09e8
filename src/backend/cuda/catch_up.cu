// Brings stale rows up to date, in one launch for any number of tables.
#include "backend/cuda/stochastic.cuh"
#include "hotrow/error.h"

namespace hotrow::cuda {
namespace {

/// A team for each id, or for each row. Of those that meet one row, the first to swap its stamp
/// does the work, whose result does not depend on which that is. So no sort is needed.
template <class T>
struct CatchUp {
  using Real = Sum<T>;
  static constexpr int N = kPackColumns<Real>;

  List<StampedRows> tables;
  BagList bags;  ///< Without ids, the items are the first table's rows

  /// After a bad offset an id may go to another feature's table, which does that row no harm.
  __device__ void operator()(std::int64_t item, Team team) const {
    const StampedRows& table = tables[partition_point(0, tables.size - 1, [&](std::int64_t f) {
      return bags.offsets[(f + 1) * bags.batch] <= item;
    })];
    const std::int64_t row = bags.ids != nullptr ? bags.ids[item] : item;
    if (!is_below(row, table.height)) return;
    const std::int32_t now = table.gaps.now;
    std::int32_t stamp = 0;
    if (team.lane == 0) {
      // Most ids of a hot row find it taken, and need not queue for the swap.
      const std::int32_t seen = *static_cast<volatile std::int32_t*>(table.stamps + row);
      stamp = seen >= now ? now : atomicExch(table.stamps + row, now);
    }
    stamp = team.sum(stamp);
    if (stamp == now) return;
    const Missed<Real> missed(table.gaps, stamp);
    for (std::int64_t column = team.lane * N; column < table.rows.width; column += team.size * N) {
      follow(table, row, column, stamp, missed);
    }
  }

  __device__ static void follow(const StampedRows& table, std::int64_t row, std::int64_t column,
                                std::int32_t stamp, const Missed<Real>& missed) {
    const MovingRows& rows = table.rows;
    const std::int64_t left = rows.width - column;
    const std::int64_t moment = (row * rows.moment_pitch) + column;
    T* const weights = reinterpret_cast<T*>(rows.weights) + (row * rows.width) + column;
    Pack<Real, N> w = widen(load<N, false>(weights, left));
    Pack<float, N> moments[2] = {};
    for (int m = 0; m < 2; ++m) {
      if (rows.moments[m] != nullptr) moments[m] = load<N, false>(rows.moments[m] + moment, left);
    }
    for (int k = 0; k < N; ++k) {
      const Real old = w.at[k];
      const Real m = moments[0].at[k];
      const Real v = moments[1].at[k];
      w.at[k] = (missed.ww * old) + (missed.wm * m);
      if (rows.moments[1] != nullptr && m != 0) {
        const Real root = sqrt(v);
        w.at[k] -= m * (root >= missed.least_root
                            ? missed.coast(root)
                            : missed.coast_exactly(table.gaps, stamp, missed.exact_ww, root));
      }
      moments[0].at[k] = static_cast<float>((missed.mw * old) + (missed.mm * m));
      moments[1].at[k] = static_cast<float>(missed.vv * v);
      if constexpr (kIsHalf<T>) {
        const auto at = static_cast<std::uint32_t>(column + k);
        w.at[k] = round_randomly<T>(w.at[k], noise_at(mix64(rows.seed, row), at));
      }
    }
    store<false>(weights, narrow<T>(w), left);
    for (int m = 0; m < 2; ++m) {
      if (rows.moments[m] != nullptr) store<false>(rows.moments[m] + moment, moments[m], left);
    }
  }
};

}  // namespace

void CudaBackend::catch_up(std::span<const StampedRows> tables, const BagList* bags) const {
  if (is_capturing(static_cast<cudaStream_t>(context_.stream))) {
    throw ValueError(
        "Tables: the stream is being captured, but a rule whose rows catch up writes its history "
        "from the host at each step, which a CUDA graph cannot replay: use one such as 'adam'");
  }
  if (std::ranges::all_of(tables, [](const StampedRows& each) { return each.gaps.now == 0; }))
    return;
  const StampedRows& first = tables.front();
  std::int64_t widest = 0;
  for (const StampedRows& table : tables) widest = std::max(widest, table.rows.width);
  visit_float(first.rows.dtype, [&](auto stored) {
    using Body = CatchUp<decltype(stored)>;
    for_each_team(*this, bags != nullptr ? bags->id_count : first.height,
                  divide_up(widest, Body::N),
                  Body{{*this, tables}, bags != nullptr ? *bags : BagList{}});
  });
}

}  // namespace hotrow::cuda
