// Brings stale rows up to date, in one visit whatever their gap.
#include "backend/cpu/kernels/kernels.h"
#include "backend/cpu/simd/memory.h"
#include "backend/cpu/simd/stochastic.h"
#include "common/hash.h"

namespace hotrow::cpu::HOTROW_ISA {
namespace {

/// Out of line, as it is rare.
template <class Real>
[[gnu::noinline]] void coast_exactly(const Gaps& gaps, std::int32_t stamp, double ww,
                                     const Vec<Real>& roots, Vec<Real>& result) {
  result = Missed<Real>::coast_exactly(gaps, stamp, ww, roots);
}

template <class T, int kMoments>
HOTROW_INLINE void catch_up_row(const MovingRows& table, const Gaps& gaps, std::int64_t row,
                                std::int32_t stamp) {
  using Real = Sum<T>;
  using V = Vec<Real>;
  using Stored = Lanes<float, kLanes<Real>>;
  const Missed<Real> missed(gaps, stamp);
  const Real least_root = missed.least_root;
  T* weights = reinterpret_cast<T*>(table.weights) + (row * table.width);
  float* first = kMoments > 0 ? table.moments[0] + (row * table.moment_pitch) : nullptr;
  float* second = kMoments > 1 ? table.moments[1] + (row * table.moment_pitch) : nullptr;
  const std::uint64_t key = kIsHalf<T> ? mix64(table.seed, row) : 0;
  for_each_vector<Real>(table.width, [&](std::int64_t at, int lanes) {
    const V old = load<T>(weights + at, lanes);
    V w = missed.ww * old;
    if constexpr (kMoments == 1) {
      const V m = convert_lanes<Real>(read_lanes<Stored>(first + at, lanes));
      w += missed.wm * m;
      write_lanes(first + at, convert_lanes<float>((missed.mw * old) + (missed.mm * m)), lanes);
    } else if constexpr (kMoments == 2) {
      const V m = convert_lanes<Real>(read_lanes<Stored>(first + at, lanes));
      const V v = convert_lanes<Real>(read_lanes<Stored>(second + at, lanes));
      const V roots = Root{}(v);
      V coast = missed.coast(roots);
      if (least_root > 0 && reduce_min(m != 0 ? roots : splat(least_root)) < least_root) {
        coast_exactly<Real>(gaps, stamp, missed.exact_ww, roots, coast);
      }
      w -= m * coast;
      write_lanes(first + at, convert_lanes<float>(missed.mm * m), lanes);
      write_lanes(second + at, convert_lanes<float>(missed.vv * v), lanes);
    }
    if constexpr (kIsHalf<T>) w = round_randomly(w, noise(key, at), T{});
    store<T>(weights + at, w, lanes);
  });
}

/// Inlined, since GCC drops a call to a function that only prefetches.
template <class T, int kMoments>
HOTROW_INLINE void fetch(const MovingRows& table, std::int64_t row) {
  const std::int64_t bytes = table.width * sizeof(T);
  prefetch_row(table.weights + (row * bytes), bytes);
  for (int m = 0; m < kMoments; ++m) {
    prefetch_row(table.moments[m] + (row * table.moment_pitch), table.width * 4);
  }
}

template <class T, int kMoments>
[[gnu::noinline]] void catch_up_typed(const MovingRows& table, const Gaps& gaps,
                                      const std::int64_t* rows, const std::uint16_t* stamps,
                                      std::int64_t first, std::int64_t last) {
  const std::int64_t ahead = look_ahead(table.width * (sizeof(T) + (kMoments * sizeof(float))));
  for (std::int64_t i = first; rows != nullptr && i < min(last, first + ahead); ++i)
    fetch<T, kMoments>(table, rows[i]);
  for (std::int64_t i = first; i < last; ++i) {
    if (rows != nullptr && i + ahead < last) fetch<T, kMoments>(table, rows[i + ahead]);
    prefetch_row(gaps.by_stamp + stamps[min(i + 4, last - 1)], sizeof(Gap));
    if (stamps[i] == gaps.now) continue;
    catch_up_row<T, kMoments>(table, gaps, rows != nullptr ? rows[i] : i, stamps[i]);
  }
}

}  // namespace

void catch_up(const MovingRows& table, const Gaps& gaps, const std::int64_t* rows,
              const std::uint16_t* stamps, std::int64_t first, std::int64_t last) {
  visit_float(table.dtype, [&]<class T>(T) {
    const auto typed =
        table.moments[1] != nullptr
            ? catch_up_typed<T, 2>
            : (table.moments[0] != nullptr ? catch_up_typed<T, 1> : catch_up_typed<T, 0>);
    typed(table, gaps, rows, stamps, first, last);
  });
}

}  // namespace hotrow::cpu::HOTROW_ISA
