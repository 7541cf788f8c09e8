// One team's visit to one row: it sums the row's gradient, counts it and updates it.
#pragma once

#include "backend/cuda/run_sums.cuh"
#include "backend/cuda/stochastic.cuh"
#include "common/decay.h"

namespace hotrow::cuda {

/// A table that is being updated.
struct TrainedTable {
  std::byte* weights;
  DType dtype;
  Update update;
  Step<float> float_step;  ///< `update.step`, since most GPUs are slow to convert it for each row
  std::int64_t* steps;
};

/// The common case, with a kernel for each type and rule: a team holds a whole row in registers.
template <class Stored, class Policy>
struct ShortRows {
  using Real = float;
  static constexpr int kColumns = kPackColumns<Stored>;
  static constexpr bool kIsShort = true;
  static constexpr int kHeldMoments = Policy::kMoments;

  __device__ static auto fetch(const TrainedTable& table, std::int64_t at, std::int64_t left) {
    return load<kColumns, true>(reinterpret_cast<const Stored*>(table.weights) + at, left);
  }
  template <class Body>
  __device__ static void with_type(DType /*dtype*/, const Body& body) {
    body(Stored{});
  }
  template <class Body>
  __device__ static void with_rule(int /*rule*/, const Body& body) {
    body(Policy{});
  }
};

/// Any width, alignment and rule, and any type whose sums are `Sums`.
template <class Sums>
struct AnyRows {
  using Real = Sums;
  static constexpr int kColumns = kPackColumns<Real>;
  static constexpr bool kIsShort = false;
  static constexpr int kHeldMoments = 0;

  __device__ static auto fetch(const TrainedTable& table, std::int64_t at, std::int64_t left) {
    return with_stored<Real>(table.dtype, [&](auto stored) {
      using T = decltype(stored);
      return widen(load<kColumns, false>(reinterpret_cast<const T*>(table.weights) + at, left));
    });
  }
  template <class Body>
  __device__ static void with_type(DType dtype, const Body& body) {
    with_stored<Real>(dtype, body);
  }
  template <class Body>
  __device__ static void with_rule(int rule, const Body& body) {
    Rules::visit(rule, body);
  }
};

struct Root {
  template <class Real>
  __device__ Real operator()(Real x) const {
    return sqrt(x);
  }
};

/// One row, as a lane of its team sees it. The lane's first pack stays in registers; any later ones
/// are read and summed at each pass.
template <class Rows>
class RowUpdate {
 public:
  using Real = typename Rows::Real;
  static constexpr int N = Rows::kColumns;
  using Sums = RunSums<Real, N, Rows::kIsShort>;

  /// The weights and the moments are on their way while the gradient is summed.
  __device__ RowUpdate(const Sums& sums, const Run& run, const TrainedTable& table, Team team)
      : sums_(sums),
        run_(run),
        table_(table),
        team_(team),
        width_(sums.groups.tables[run.table].width) {
    Rows::with_rule(table.update.rule, [&](auto policy) {
      if constexpr (decltype(policy)::kRowwise) row_moment_ = table.update.moments[run.row];
    });
    const std::int64_t column = team.lane * N;
    if (column >= width_) return;
    for (int m = 0; m < Rows::kHeldMoments; ++m) {
      held_moments_[m] = load<N, true>(moments_at(Rows::kHeldMoments, m, column), N);
    }
    first_ = read_columns(column);
  }

  /// The sums of squares over this lane's columns.
  struct Survey {
    Real grad = 0;
    Real weights = 0;
    bool is_finite = true;  ///< For the whole row's gradient
  };

  __device__ Survey survey() const {
    Survey found;
    each([&](std::int64_t /*column*/, const Columns& own) {
      for (int k = 0; k < N; ++k) {
        found.grad += own.grad.at[k] * own.grad.at[k];
        found.weights += own.weights.at[k] * own.weights.at[k];
        found.is_finite &= isfinite(own.grad.at[k]);
      }
    });
    found.is_finite = team_.ballot(!found.is_finite) == 0;
    return found;
  }

  __device__ void apply(const Survey& found) {
    const Update& update = table_.update;
    Step<Real> step = table_step();
    const bool clips = update.clip_ratio > 0;
    const double count = clips || update.counter != nullptr ? ids_in_run() : 0;
    const Real scale =
        clips ? clip_scale(Root{}(team_.sum(found.grad)), Root{}(team_.sum(found.weights)),
                           static_cast<Real>(count), update)
              : 1;
    std::uint64_t key = mix64(update.seed, run_.row);
    Rows::with_rule(update.rule, [&](auto policy) {
      using Policy = decltype(policy);
      if constexpr (Policy::kRowwise) {
        if (step.decay != 0) step.decay *= decay_factor();
        const Real own = scale == 1 && step.decay == 0 ? found.grad : squares(scale, step.decay);
        const Real mean_square = team_.sum(own) / static_cast<Real>(width_);
        step.lr = Policy::row_rate(row_moment_, mean_square, step, Root{});
        // A caller with no step number still gets fresh noise, since the moment grows.
        key = mix64(key, __float_as_uint(row_moment_));
        team_.sync();  // Every lane has read the row's own numbers
        if (team_.lane == 0) update.moments[run_.row] = row_moment_;
      }
    });
    each([&](std::int64_t column, Columns own) {
      for (int k = 0; k < N; ++k) own.grad.at[k] *= scale;
      Rows::with_rule(update.rule,
                      [&](auto policy) { follow<decltype(policy)>(column, own, step); });
      write(column, own.weights, key);
    });
    if (team_.lane == 0 && update.stamps != nullptr) update.stamps[run_.row] = update.stamp;
    if (team_.lane == 0 && update.counter != nullptr) {
      touch(update.counter[run_.row], update.prev_iter[run_.row], update.iteration, update.halflife,
            count);
    }
  }

 private:
  using Moments = Pack<float, N>;
  struct Columns {
    Pack<Real, N> weights;
    Pack<Real, N> grad;
  };

  /// A sum that is not finite stays so, for `survey` to find.
  __device__ Columns read_columns(std::int64_t column) const {
    const auto weights = Rows::fetch(table_, (run_.row * width_) + column, width_ - column);
    Pack<Real, N> grad = sums_(run_, column);
    for (int k = 0; k < N; ++k) {
      if (table_.update.saturates && isfinite(grad.at[k])) grad.at[k] = saturated(grad.at[k]);
    }
    return {widen(weights), grad};
  }

  /// Calls `body(column, columns)` on this lane's packs.
  template <class Body>
  __device__ void each(const Body& body) const {
    const std::int64_t first = team_.lane * N;
    if constexpr (Rows::kIsShort) {
      if (first < width_) body(first, first_);
    } else {
      for (std::int64_t column = first; column < width_; column += team_.size * N) {
        body(column, column == first ? first_ : read_columns(column));
      }
    }
  }

  __device__ Step<Real> table_step() const {
    if constexpr (std::is_same_v<Real, float>) {
      return table_.float_step;
    } else {
      return step_as<Real>(table_.update.step);
    }
  }

  /// Of `scale * g + decay * w`, over this lane's columns.
  __device__ Real squares(Real scale, Real decay) const {
    Real sum = 0;
    each([&](std::int64_t /*column*/, const Columns& own) {
      for (int k = 0; k < N; ++k) {
        const Real whole = (own.grad.at[k] * scale) + (decay == 0 ? 0 : decay * own.weights.at[k]);
        sum += whole * whole;
      }
    });
    return sum;
  }

  __device__ double ids_in_run() const {
    const double* times = sums_.groups.tables[run_.table].times;
    if (times == nullptr) return run_.end - run_.begin;
    double own = 0;
#pragma unroll 1
    for (std::uint32_t at = run_.begin + team_.lane; at < run_.end; at += team_.size) {
      own += times[sums_.groups.sorted.value(at)];
    }
    return team_.sum(own);
  }

  __device__ Real decay_factor() const {
    const Update& update = table_.update;
    if (update.counts == nullptr) return 1;
    const auto count = read<double>(update.counts + (run_.row * update.counts_stride));
    return count > 0 ? static_cast<Real>(update.halflife / count) : 1;
  }

  /// Moment `m`, of the `count` that each weight has.
  __device__ float* moments_at(int count, int m, std::int64_t column) const {
    const Update& update = table_.update;
    return update.moments_from(m, width_) + (run_.row * update.moment_pitch(count * width_)) +
           column;
  }

  /// Takes the rule's step on one pack, and writes its moments.
  template <class Policy>
  __device__ void follow(std::int64_t column, Columns& own, const Step<Real>& step) const {
    constexpr int kCount = Policy::kMoments;
    Moments moments[kCount + 1];
    for (int m = 0; m < kCount; ++m) {
      if constexpr (Rows::kIsShort) {
        moments[m] = held_moments_[m];
      } else {
        moments[m] = load<N, false>(moments_at(kCount, m, column), width_ - column);
      }
    }
    for (int k = 0; k < N; ++k) {
      Real state[kCount + 1];
      for (int m = 0; m < kCount; ++m) state[m] = moments[m].at[k];
      own.weights.at[k] = Policy::apply(own.weights.at[k], own.grad.at[k], state, step, Root{});
      for (int m = 0; m < kCount; ++m) moments[m].at[k] = static_cast<float>(state[m]);
    }
    for (int m = 0; m < kCount; ++m) {
      store<Rows::kIsShort>(moments_at(kCount, m, column), moments[m], width_ - column);
    }
  }

  __device__ void write(std::int64_t column, Pack<Real, N> weights, std::uint64_t key) const {
    Rows::with_type(table_.dtype, [&](auto stored) {
      using T = decltype(stored);
      if constexpr (kIsHalf<T>) {
        for (int k = 0; k < N; ++k) {
          const std::uint32_t random = noise_at(key, static_cast<std::uint32_t>(column + k));
          weights.at[k] = round_randomly<T>(weights.at[k], random);
        }
      }
      store<Rows::kIsShort>(reinterpret_cast<T*>(table_.weights) + (run_.row * width_) + column,
                            narrow<T>(weights), width_ - column);
    });
  }

  const Sums& sums_;
  Run run_;
  const TrainedTable& table_;
  Team team_;
  std::int64_t width_;
  float row_moment_ = 0;
  Moments held_moments_[Rows::kHeldMoments + 1] = {};
  Columns first_{};
};

}  // namespace hotrow::cuda
