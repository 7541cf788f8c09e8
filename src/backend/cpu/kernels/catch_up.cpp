// Brings stale rows up to date, in one visit whatever their gap.
#include "backend/cpu/kernels/kernels.h"
#include "backend/cpu/simd/memory.h"
#include "backend/cpu/simd/stochastic.h"
#include "common/hash.h"

namespace hotrow::cpu::HOTROW_ISA {
namespace {

/// A factor that is too small to count becomes 0, which spares the CPU denormal numbers.
template <class Real>
HOTROW_INLINE Real factor(double value) {
  return __builtin_fabs(value) < 1e-30 ? 0 : static_cast<Real>(value);
}

/// A gap's `ww * coast(roots)`, term by term.
template <class Real>
[[gnu::noinline]] void coast_exactly(const Gaps& gaps, std::int32_t stamp, double ww,
                                     const Vec<Real>& roots, Vec<Real>& result) {
  Vec<Real> sum{};
  double mm = 1;
  double root_vv = 1;
  for (std::int32_t at = stamp; at < gaps.by_stamp[stamp].end; ++at) {
    const IdleStep& step = gaps.steps[at];
    mm *= step.map.mm;
    root_vv *= step.root_vv;
    ww /= step.map.ww;
    sum += factor<Real>(step.rate * mm * ww) /
           ((roots * factor<Real>(root_vv)) + static_cast<Real>(step.eps));
  }
  result = sum;
}

template <class T, int kMoments>
HOTROW_INLINE void catch_up_row(const MovingRows& table, const Gaps& gaps, std::int64_t row,
                                std::int32_t stamp) {
  using Real = Sum<T>;
  using V = Vec<Real>;
  using Stored = Lanes<float, kLanes<Real>>;
  const Gap& gap = gaps.by_stamp[stamp];
  const RowMap map = gap.map.then(gaps.by_block[stamp / Gaps::kBlock]);
  const Real ww = factor<Real>(map.ww);
  const Real wm = factor<Real>(map.wm);
  const Real mw = factor<Real>(map.mw);
  const Real mm = factor<Real>(map.mm);
  const Real vv = factor<Real>(map.vv);
  const Real q[] = {factor<Real>(map.ww * gap.q[0]), factor<Real>(map.ww * gap.q[1])};
  const Real e[] = {static_cast<Real>(gap.e[0]), static_cast<Real>(gap.e[1])};
  const Real least_root = gap.least_root;
  T* weights = reinterpret_cast<T*>(table.weights) + (row * table.width);
  float* first = kMoments > 0 ? table.moments[0] + (row * table.moment_pitch) : nullptr;
  float* second = kMoments > 1 ? table.moments[1] + (row * table.moment_pitch) : nullptr;
  const std::uint64_t key = kIsHalf<T> ? mix64(table.seed, row) : 0;
  for_each_vector<Real>(table.width, [&](std::int64_t at, int lanes) {
    const V old = load<T>(weights + at, lanes);
    V w = ww * old;
    if constexpr (kMoments == 1) {
      const V m = convert_lanes<Real>(read_lanes<Stored>(first + at, lanes));
      w += wm * m;
      write_lanes(first + at, convert_lanes<float>((mw * old) + (mm * m)), lanes);
    } else if constexpr (kMoments == 2) {
      const V m = convert_lanes<Real>(read_lanes<Stored>(first + at, lanes));
      const V v = convert_lanes<Real>(read_lanes<Stored>(second + at, lanes));
      const V roots = Root{}(v);
      V coast = (q[0] / (roots + e[0])) + (q[1] / (roots + e[1]));
      if (least_root > 0 && reduce_min(m != 0 ? roots : splat(least_root)) < least_root) {
        coast_exactly<Real>(gaps, stamp, map.ww, roots, coast);
      }
      w -= m * coast;
      write_lanes(first + at, convert_lanes<float>(mm * m), lanes);
      write_lanes(second + at, convert_lanes<float>(vv * v), lanes);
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
