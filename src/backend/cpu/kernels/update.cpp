// The fused step: one visit to each row sums its gradient, counts it and updates it.
#include "backend/cpu/kernels/group_sum.h"
#include "backend/cpu/simd/stochastic.h"
#include "common/decay.h"
#include "common/hash.h"

namespace hotrow::cpu::HOTROW_ISA {
namespace {

/// Out of line, so that all rules and table types share two copies.
template <class Real>
[[gnu::noinline, gnu::flatten]] void sum_group(const GroupSum<Real>& sum, std::int64_t group,
                                               Real* out) {
  sum(group, out, false);
}

template <class Policy, class T>
class RowUpdater {
 public:
  using Real = Sum<T>;
  using V = Vec<Real>;

  RowUpdater(const Update& update, std::byte* table, std::int64_t width)
      : update_(update),
        table_(reinterpret_cast<T*>(table)),
        width_(width),
        moment_width_(Policy::kRowwise ? 1 : Policy::kMoments * width),
        step_{static_cast<Real>(update.step.lr),
              // A zero gradient must not become 0 / 0 where eps is 0.
              max(static_cast<Real>(update.step.eps), static_cast<Real>(1e-30)),
              static_cast<Real>(update.step.decay), static_cast<Real>(update.step.forget1),
              static_cast<Real>(update.step.forget2),
              static_cast<Real>(update.step.bias_correction)} {}

  HOTROW_INLINE void prefetch_state(std::int64_t row) const {
    prefetch_row(table_ + (row * width_), width_ * sizeof(T));
    if constexpr (Policy::kRowwise) {
      prefetch(update_.moments + row);
    } else if constexpr (Policy::kMoments > 0) {
      prefetch_row(update_.moments + (row * moment_width_), moment_width_ * sizeof(float));
    }
    if (update_.counts != nullptr) prefetch(update_.counts + (row * update_.counts_stride));
    if (update_.prev_iter != nullptr) prefetch(update_.prev_iter + row);
  }

  /// `grad` is the sum of the row's `count` terms, in whole vectors with zeros at the end.
  HOTROW_INLINE void operator()(std::int64_t row, Real* grad, double count) const {
    T* weights = table_ + (row * width_);
    float* moments = update_.moments + (row * moment_width_);
    Step<Real> step = step_;
    std::uint64_t key = kIsHalf<T> ? mix64(update_.seed, row) : 0;
    if (update_.clip_ratio > 0) clip(weights, grad, count);
    if constexpr (Policy::kRowwise) {
      step.decay *= decay_factor(row);
      const Real squares = sum_of_squares([&](std::int64_t at, int lanes) {
        return read<V>(grad + at) + (step.decay * load<T>(weights + at, lanes));
      });
      step.lr = Policy::row_rate(*moments, squares * per_column_, step, Root{});
      // A caller with no step number still gets fresh noise, since the moment grows.
      if constexpr (kIsHalf<T>) key = mix64(key, bit_cast<std::uint32_t>(*moments));
    }
    for_each_vector<Real>(width_, [&](std::int64_t at, int lanes) {
      using Stored = Lanes<float, kLanes<Real>>;
      V state[Policy::kMoments + 1];
      for (int m = 0; m < Policy::kMoments; ++m) {
        state[m] = convert_lanes<Real>(read_lanes<Stored>(moments + (m * width_) + at, lanes));
      }
      V w = Policy::apply(load<T>(weights + at, lanes), read<V>(grad + at), state, step, Root{});
      for (int m = 0; m < Policy::kMoments; ++m) {
        write_lanes(moments + (m * width_) + at, convert_lanes<float>(state[m]), lanes);
      }
      if constexpr (kIsHalf<T>) w = round_randomly(w, noise(key, at), T{});
      store<T>(weights + at, w, lanes);
    });
    if (update_.counter != nullptr) {
      touch(update_.counter[row], update_.prev_iter[row], update_.iteration, update_.halflife,
            count);
    }
  }

 private:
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
    if (update_.counts == nullptr || step_.decay == 0) return 1;
    const auto count = read<double>(update_.counts + (row * update_.counts_stride));
    return count > 0 ? static_cast<Real>(update_.halflife / count) : 1;
  }

  HOTROW_INLINE void clip(const T* weights, Real* grad, double count) const {
    const Real scale = clip_scale(
        Root{}(sum_of_squares([&](std::int64_t at, int) { return read<V>(grad + at); })),
        Root{}(sum_of_squares([&](auto at, int lanes) { return load<T>(weights + at, lanes); })),
        static_cast<Real>(count), update_);
    for (std::int64_t at = 0; at < width_; at += kLanes<Real>) {
      write(grad + at, scale * read<V>(grad + at));
    }
  }

  Update update_;
  T* table_;
  std::int64_t width_;
  std::int64_t moment_width_;
  Real per_column_ = 1 / static_cast<Real>(width_);
  Step<Real> step_;
};

template <class Policy, class T>
[[gnu::noinline, gnu::flatten]] void update_typed(const Groups& groups, std::int64_t first,
                                                  std::int64_t last, const Terms& terms,
                                                  const Update& update, std::byte* table,
                                                  std::byte* scratch) {
  using Real = Sum<T>;
  const GroupSum<Real> sum(groups, terms);
  const RowUpdater<Policy, T> update_row(update, table, terms.width);
  const std::int64_t ahead = look_ahead(terms.width * sizeof(T));
  auto* grad = reinterpret_cast<Real*>(scratch);
  write(grad + ((terms.width - 1) / kLanes<Real> * kLanes<Real>), Vec<Real>{});
  for (std::int64_t group = first; group < last; ++group) {
    if (group + ahead < last) update_row.prefetch_state(groups.rows[group + ahead]);
    sum_group(sum, group, grad);
    update_row(groups.rows[group], grad, sum.times(group));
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
