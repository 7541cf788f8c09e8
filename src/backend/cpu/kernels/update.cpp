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

  HOTROW_INLINE void prefetch(std::int64_t row) const {
    if constexpr (Policy::kRowwise) prefetch_far(update_.moments + row);
    if (update_.counts != nullptr) prefetch_far(update_.counts + (row * update_.counts_stride));
    if (update_.prev_iter != nullptr) prefetch_far(update_.prev_iter + row);
    weight_lines_.fetch(table_ + (row * width_));
    for (int m = 0; m < Policy::kMoments; ++m) moment_lines_.fetch(moment(row, m));
  }

  HOTROW_INLINE void clip(std::int64_t row, Real* grad, double count) const {
    const T* weights = table_ + (row * width_);
    const Real scale = clip_scale(
        Root{}(sum_of_squares([&](auto at, int lanes) { return load<Real>(grad + at, lanes); })),
        Root{}(sum_of_squares([&](auto at, int lanes) { return load<T>(weights + at, lanes); })),
        static_cast<Real>(count), update_);
    for (std::int64_t at = 0; at < width_; ++at) grad[at] *= scale;
  }

  /// Counts the row, and finds its rates. `count()` is how many ids it had.
  template <class Count>
  HOTROW_INLINE Rates prepare(std::int64_t row, const Real* grad, const Count& count) const {
    const T* weights = table_ + (row * width_);
    Rates rates{step_.lr, step_.decay};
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
    std::uint64_t key = 0;
    if constexpr (kIsHalf<T>)
      key = update_.noise_keys != nullptr ? update_.noise_keys[row] : mix64(update_.seed, row);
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

  static constexpr std::int64_t kBytes = sizeof(T);

  Update update_;
  T* table_;
  std::int64_t width_;
  std::int64_t moment_width_;
  Real per_column_ = 1 / static_cast<Real>(width_);
  Step<Real> step_;
  RowLines weight_lines_{table_, width_ * kBytes, width_ * kBytes};
  RowLines moment_lines_{update_.moments, moment_width_ * 4, width_ * 4};
};

template <class Real>
[[gnu::noinline, gnu::cold]] void saturate(Real* sums, std::int64_t count) {
  for (std::int64_t i = 0; i < count; ++i) sums[i] = saturated(sums[i]);
}

/// Rows that repeat are summed a few at a time, so that their sums stay in the cache.
template <class Policy, class T>
[[gnu::noinline, gnu::flatten]] void update_typed(const Groups groups, const Addends& addends,
                                                  const Update& update, std::byte* table,
                                                  std::byte* scratch) {
  using Real = Sum<T>;
  const std::int64_t width = addends.width;
  const RowUpdater<Policy, T> updater(update, table, width);
  const std::int64_t ahead = far_ahead(width * sizeof(T) * (1 + Policy::kMoments));
  // A row that occurs once is updated straight from its addend, unless that must first be changed.
  const bool is_plain = (addends.offsets == nullptr || groups.by_offset) && !update.saturates &&
                        update.clip_ratio <= 0;
  const std::int64_t direct = is_plain ? groups.singles : 0;
  const std::int64_t pitch = groups.by_offset ? 1 : width;
  const auto addend = [&, data = reinterpret_cast<const Real*>(addends.data)](std::int64_t group) {
    return data + ((groups.entries[group] & groups.position_mask) * pitch);
  };
  const RowLines addend_lines(addends.data, width * sizeof(Real), width * sizeof(Real));
  const auto prefetch = [&](std::int64_t group) {
    if (group < groups.count) updater.prefetch(groups.rows[group]);
    if (group < direct) addend_lines.fetch(addend(group));
  };
  for (std::int64_t group = 0; group < min(ahead, groups.count); ++group) prefetch(group);

  auto* sums = reinterpret_cast<Real*>(scratch);
  for (std::int64_t begin = 0, count = 0; begin < groups.count; begin += count) {
    count = min(kMostRowsAhead, (begin < direct ? direct : groups.count) - begin);
    const std::int64_t* rows = groups.rows + begin;
    const auto ids_in = [&](std::int64_t i) { return groups.ids_in(begin + i, addends.times); };
    if (begin >= direct) {
      sum_groups(groups, begin, begin + count, addends, SumInto::kList, scratch, addends.dtype);
      if (update.saturates) saturate(sums, count * width);
      for (std::int64_t i = 0; update.clip_ratio > 0 && i < count; ++i) {
        updater.clip(rows[i], sums + (i * width), ids_in(i));
      }
    }
    for (std::int64_t i = 0; i < count; ++i) {
      const Real* grad = begin < direct ? addend(begin + i) : sums + (i * width);
      prefetch(begin + i + ahead);
      updater.apply(rows[i], grad, updater.prepare(rows[i], grad, [&] { return ids_in(i); }));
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

void update_groups(const Groups& groups, const Addends& addends, const Update& update,
                   std::byte* table, DType dtype, std::byte* scratch) {
  Rules::visit(update.rule, [&]<class Policy>(Policy) {
    visit_float(dtype, [&]<class T>(T) {
      update_typed<Policy, T>(groups, addends, update, table, scratch);
    });
  });
}

}  // namespace hotrow::cpu::HOTROW_ISA
