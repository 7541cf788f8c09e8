// The fused step: one visit to each row sums its gradient, counts it and updates it.
#include "backend/cpu/kernels/kernels.h"
#include "backend/cpu/simd/memory.h"
#include "backend/cpu/simd/stochastic.h"
#include "common/decay.h"
#include "common/hash.h"

namespace hotrow::cpu::HOTROW_ISA {
namespace {

template <class Policy, class T>
class RowUpdater {
 public:
  using Real = Sum<T>;
  using V = Vec<Real>;

  RowUpdater(const Update& update, std::byte* table, std::int64_t width)
      : update_(update),
        table_(reinterpret_cast<T*>(table)),
        width_(width),
        moment_width_(update.moment_pitch(Policy::kRowwise ? 1 : Policy::kMoments * width)),
        step_(step_as<Real>(update.step)) {}

  /// What `prepare` settles for a row.
  struct Rates {
    Real lr;
    Real decay;
  };

  HOTROW_INLINE void prefetch_scalars(std::int64_t row) const {
    if constexpr (Policy::kRowwise) prefetch(update_.moments + row);
    if (update_.counts != nullptr) prefetch(update_.counts + (row * update_.counts_stride));
    if (update_.prev_iter != nullptr) prefetch(update_.prev_iter + row);
  }

  HOTROW_INLINE void prefetch_vectors(std::int64_t row) const {
    prefetch_row(table_ + (row * width_), width_ * sizeof(T));
    for (int m = 0; m < Policy::kMoments; ++m) prefetch_row(moment(row, m), width_ * sizeof(float));
  }

  /// Clips and counts, and finds the row's rates. `count()` is how many ids the row had.
  template <class Count>
  HOTROW_INLINE Rates prepare(std::int64_t row, Real* grad, const Count& count) const {
    const T* weights = table_ + (row * width_);
    Rates rates{step_.lr, step_.decay};
    if (update_.clip_ratio > 0) clip(weights, grad, count());
    if constexpr (Policy::kRowwise) {
      if (step_.decay != 0) rates.decay *= decay_factor(row);
      const Real squares = sum_of_squares([&](std::int64_t at, int lanes) {
        const V g = load<Real>(grad + at, lanes);
        return step_.decay == 0 ? g : g + (rates.decay * load<T>(weights + at, lanes));
      });
      rates.lr = Policy::row_rate(update_.moments[row], squares * per_column_, step_, Root{});
    }
    if (update_.counter != nullptr) {
      touch(update_.counter[row], update_.prev_iter[row], update_.iteration, update_.halflife,
            count());
    }
    return rates;
  }

  HOTROW_INLINE void apply(std::int64_t row, const Real* grad, Rates rates) const {
    T* weights = table_ + (row * width_);
    float* moments[Policy::kMoments + 1];
    for (int m = 0; m < Policy::kMoments; ++m) moments[m] = moment(row, m);
    Step<Real> step = step_;
    step.lr = rates.lr;
    step.decay = rates.decay;
    std::uint64_t key = kIsHalf<T> ? mix64(update_.seed, row) : 0;
    // A caller with no step number still gets fresh noise, since the moment grows.
    if constexpr (kIsHalf<T> && Policy::kRowwise)
      key = mix64(key, bit_cast<std::uint32_t>(update_.moments[row]));
    for_each_vector<Real>(width_, [&](std::int64_t at, int lanes) {
      using Stored = Lanes<float, kLanes<Real>>;
      V state[Policy::kMoments + 1];
      for (int m = 0; m < Policy::kMoments; ++m) {
        state[m] = convert_lanes<Real>(read_lanes<Stored>(moments[m] + at, lanes));
      }
      V w = Policy::apply(load<T>(weights + at, lanes), load<Real>(grad + at, lanes), state, step,
                          Root{});
      for (int m = 0; m < Policy::kMoments; ++m) {
        write_lanes(moments[m] + at, convert_lanes<float>(state[m]), lanes);
      }
      if constexpr (kIsHalf<T>) w = round_randomly(w, noise(key, at), T{});
      store<T>(weights + at, w, lanes);
    });
  }

 private:
  [[nodiscard]] HOTROW_INLINE float* moment(std::int64_t row, int m) const {
    return update_.moments_from(m, width_) + (row * moment_width_);
  }

  template <class Value>
  [[nodiscard]] HOTROW_INLINE Real sum_of_squares(const Value& value) const {
    V squares{};
    for_each_vector<Real>(width_, [&](std::int64_t at, int lanes) {
      const V v = value(at, lanes);
      squares = multiply_add(v, v, squares);
    });
    return reduce_sum(squares);
  }

  [[nodiscard]] HOTROW_INLINE Real decay_factor(std::int64_t row) const {
    if (update_.counts == nullptr) return 1;
    const auto count = read<double>(update_.counts + (row * update_.counts_stride));
    return count > 0 ? static_cast<Real>(update_.halflife / count) : 1;
  }

  HOTROW_INLINE void clip(const T* weights, Real* grad, double count) const {
    const Real scale = clip_scale(
        Root{}(sum_of_squares([&](auto at, int lanes) { return load<Real>(grad + at, lanes); })),
        Root{}(sum_of_squares([&](auto at, int lanes) { return load<T>(weights + at, lanes); })),
        static_cast<Real>(count), update_);
    for (std::int64_t at = 0; at < width_; ++at) grad[at] *= scale;
  }

  Update update_;
  T* table_;
  std::int64_t width_;
  std::int64_t moment_width_;
  Real per_column_ = 1 / static_cast<Real>(width_);
  Step<Real> step_;
};

HOTROW_INLINE double ids_in(const Groups& groups, std::int64_t group, const double* times) {
  const std::int64_t begin = groups.starts[group];
  const std::int64_t end = groups.starts[group + 1];
  if (times == nullptr) return static_cast<double>(end - begin);
  double total = 0;
  for (std::int64_t at = begin; at < end; ++at)
    total += times[groups.entries[at] & groups.position_mask];
  return total;
}

template <class Real>
[[gnu::noinline, gnu::cold]] void saturate(Real* sums, std::int64_t count) {
  for (std::int64_t i = 0; i < count; ++i) sums[i] = saturated(sums[i]);
}

// A few rows go through each stage together. Their sums stay in the cache, and short loops let
// the CPU overlap the rows' long chains of arithmetic.
template <class Policy, class T>
[[gnu::noinline, gnu::flatten]] void update_typed(const Groups& groups, std::int64_t first,
                                                  std::int64_t last, const Terms& terms,
                                                  const Update& update, std::byte* table,
                                                  std::byte* scratch) {
  const std::int64_t width = terms.width;
  const RowUpdater<Policy, T> updater(update, table, width);
  auto* sums = reinterpret_cast<Sum<T>*>(scratch);
  const std::int64_t strip = look_ahead(width * sizeof(T));
  typename RowUpdater<Policy, T>::Rates rates[kMostRowsAhead];
  for (std::int64_t i = first; i < min(last, first + strip); ++i) {
    updater.prefetch_scalars(groups.rows[i]);
    updater.prefetch_vectors(groups.rows[i]);
  }
  for (std::int64_t begin = first; begin < last; begin += strip) {
    const std::int64_t count = min(strip, last - begin);
    const std::int64_t coming = last - begin - strip;
    const std::int64_t* rows = groups.rows + begin;
    sum_groups(groups, begin, begin + count, terms, SumInto::kList, scratch, terms.dtype);
    if (update.saturates) saturate(sums, count * width);
    for (std::int64_t i = 0; i < count; ++i) {
      if (i < coming) updater.prefetch_scalars(rows[i + strip]);
      rates[i] = updater.prepare(rows[i], sums + (i * width),
                                 [&] { return ids_in(groups, begin + i, terms.times); });
    }
    for (std::int64_t i = 0; i < count; ++i) {
      if (i < coming) updater.prefetch_vectors(rows[i + strip]);
      updater.apply(rows[i], sums + (i * width), rates[i]);
    }
  }
}

}  // namespace

void start_row(const FreshRows& fresh, std::int64_t row) {
  const std::uint64_t key = mix64(fresh.seed, row);
  visit_float(fresh.dtype, [&]<class T>(T) {
    T* weights = reinterpret_cast<T*>(fresh.weights) + (row * fresh.width);
    for_each_vector<float>(fresh.width, [&](std::int64_t at, int lanes) {
      const auto random = bit_cast<Vec<std::int32_t>>(noise(key, at));
      const Floats values = (convert_lanes<float>(random) * (fresh.scale * 0x1p-31F)) + 0.0F;
      if constexpr (std::is_same_v<T, double>) {
        for (int i = 0; i < lanes; ++i) weights[at + i] = values[i];
      } else {
        store<T>(weights + at, values, lanes);
      }
    });
  });
  for (std::int64_t i = 0; i < fresh.moment_width; ++i) {
    fresh.moments[(row * fresh.moment_width) + i] = fresh.moment;
  }
  if (fresh.counter == nullptr) return;
  fresh.counter[row] = 0;
  fresh.prev_iter[row] = 0;
}

void update_groups(const Groups& groups, std::int64_t first, std::int64_t last, const Terms& terms,
                   const Update& update, std::byte* table, DType dtype, std::byte* scratch) {
  Rules::visit(update.rule, [&]<class Policy>(Policy) {
    visit_float(dtype, [&]<class T>(T) {
      update_typed<Policy, T>(groups, first, last, terms, update, table, scratch);
    });
  });
}

}  // namespace hotrow::cpu::HOTROW_ISA
