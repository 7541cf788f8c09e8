// The optimiser rules, shared by every back end. To add one, write its policy here and list it in
// `Rules`: C++, `Tables` and the PyTorch layers then know it by its name, with its settings and its
// state. `V` is one number or a vector of them; `root` is the square root for that type.
#pragma once

#include <cmath>
#include <cstddef>
#include <cstdint>

#include "common/hash.h"
#include "common/idle.h"
#include "common/portable.h"

namespace hotrow {

/// A setting that only one rule has: a number from 0 to `most`.
struct Setting {
  const char* name = nullptr;
  double preset = 0;
  double most = 1;
};

constexpr int kMostSettings = 3;

/// The numbers that a rule sees, for one row in one step.
template <class Real>
struct Step {
  Real lr = 0;
  Real eps = 0;
  Real decay = 0;
  Real forget1 = 0;              ///< 1 - beta1
  Real forget2 = 0;              ///< 1 - beta2
  Real bias_correction = 0;      ///< sqrt(1 - beta2^t) / (1 - beta1^t)
  Real root_bias2 = 0;           ///< sqrt(1 - beta2^t)
  Real own[kMostSettings] = {};  ///< The values of its `kSettings`
  bool is_first = false;
};

/// `step` in the type of a table's sums.
template <class Real>
HOTROW_INLINE Step<Real> step_as(const Step<double>& step) {
  // A zero gradient must not become 0 / 0 where eps is 0.
  const double eps = step.eps < 1e-30 ? 1e-30 : step.eps;
  return {static_cast<Real>(step.lr),
          static_cast<Real>(eps),
          static_cast<Real>(step.decay),
          static_cast<Real>(step.forget1),
          static_cast<Real>(step.forget2),
          static_cast<Real>(step.bias_correction),
          static_cast<Real>(step.root_bias2),
          {static_cast<Real>(step.own[0]), static_cast<Real>(step.own[1]),
           static_cast<Real>(step.own[2])},
          step.is_first};
}

/// What a policy is unless it says otherwise.
struct Rule {
  static constexpr double kDefaultEps = 1e-8;
  /// Float32 moments for each weight.
  static constexpr int kMoments = 0;
  /// One moment a row. The rule then has `row_rate`, and its decay follows the row's count.
  static constexpr bool kRowwise = false;
  static constexpr Setting kSettings[kMostSettings] = {};
  /// The rule then has `idle`, which says how, and up to two moments.
  static constexpr bool kMovesIdleRows = false;
};

struct Sgd : Rule {
  static constexpr const char* kName = "sgd";

  template <class V, class Real, class Root>
  HOTROW_INLINE static V apply(V w, V g, V* /*moments*/, const Step<Real>& step, Root /*root*/) {
    return w - (step.lr * (g + (step.decay * w)));
  }
};

struct Adagrad : Rule {
  static constexpr const char* kName = "adagrad";
  static constexpr double kDefaultEps = 1e-10;
  static constexpr int kMoments = 1;

  template <class V, class Real, class Root>
  HOTROW_INLINE static V apply(V w, V g, V* moments, const Step<Real>& step, Root root) {
    g += step.decay * w;
    moments[0] += g * g;
    return w - (step.lr * g / (root(moments[0]) + step.eps));
  }
};

/// SGD at a rate of each row's own: a table's optimiser state is 1/width of its weights.
struct RowwiseAdagrad : Sgd {
  static constexpr const char* kName = "rowwise_adagrad";
  static constexpr bool kRowwise = true;

  /// `mean_square` is that of `g + decay * w` over the row.
  template <class Real, class Root>
  HOTROW_INLINE static Real row_rate(float& moment, Real mean_square, const Step<Real>& step,
                                     Root root) {
    const Real sum = moment + mean_square;
    moment = static_cast<float>(sum);
    return step.lr / (root(sum) + step.eps);
  }
};

/// As torch's SparseAdam, with decoupled decay.
struct Adam : Rule {
  static constexpr const char* kName = "adam";
  static constexpr int kMoments = 2;

  template <class V, class Real, class Root>
  HOTROW_INLINE static V apply(V w, V g, V* moments, const Step<Real>& step, Root root) {
    moments[0] += step.forget1 * (g - moments[0]);
    moments[1] += step.forget2 * ((g * g) - moments[1]);
    const V direction = step.bias_correction * moments[0] / (root(moments[1]) + step.eps);
    return w - (step.lr * (direction + (step.decay * w)));
  }
};

/// As torch's AdamW on a dense gradient.
struct AdamW : Adam {
  static constexpr const char* kName = "adamw";
  static constexpr bool kMovesIdleRows = true;

  template <class V, class Real, class Root>
  HOTROW_INLINE static V apply(V w, V g, V* moments, Step<Real> step, Root root) {
    step.eps *= step.root_bias2;
    return Adam::apply(w, g, moments, step, root);
  }

  static IdleStep idle(const Step<double>& step) {
    return {{1 - (step.lr * step.decay), 0, 0, 1 - step.forget1, 1 - step.forget2},
            step.lr * step.bias_correction,
            step.eps * step.root_bias2};
  }
};

/// As torch's SGD on a dense gradient, without momentum: every row decays.
struct DenseSgd : Sgd {
  static constexpr const char* kName = "dense_sgd";
  static constexpr bool kMovesIdleRows = true;

  static IdleStep idle(const Step<double>& step) { return {{1 - (step.lr * step.decay)}}; }
};

/// As torch's SGD on a dense gradient, with momentum.
struct Momentum : Rule {
  static constexpr const char* kName = "momentum";
  static constexpr int kMoments = 1;
  static constexpr bool kMovesIdleRows = true;
  static constexpr Setting kSettings[kMostSettings] = {
      {"momentum", 0.9}, {"dampening"}, {"nesterov"}};

  template <class V, class Real, class Root>
  HOTROW_INLINE static V apply(V w, V g, V* moments, const Step<Real>& step, Root /*root*/) {
    const Real momentum = step.own[0];
    g += step.decay * w;
    moments[0] = (momentum * moments[0]) + ((step.is_first ? 1 : 1 - step.own[1]) * g);
    return w - (step.lr * (step.own[2] != 0 ? g + (momentum * moments[0]) : moments[0]));
  }

  /// The rule is linear, so its map is what it does to a unit of weight and to one of momentum.
  static IdleStep idle(const Step<double>& step) {
    RowMap map;
    map.ww = apply(1.0, 0.0, &map.mw, step, nullptr);
    map.wm = apply(0.0, 0.0, &map.mm, step, nullptr);
    return {map};
  }
};

template <class... Policies>
struct RuleList {
  static constexpr int kCount = sizeof...(Policies);

  /// Calls `body(Policy{})` for the rule at `index`.
  template <class Body>
  HOTROW_INLINE static void visit(int index, const Body& body) {
    int at = 0;
    ((at++ == index ? body(Policies{}) : void()), ...);
  }

  template <class Policy>
  static consteval int index_of() {
    int at = 0;
    static_cast<void>(((__is_same(Policy, Policies) || (++at, false)) || ...));
    return at;
  }
};

using Rules = RuleList<Sgd, Adagrad, RowwiseAdagrad, Adam, AdamW, DenseSgd, Momentum>;

/// One step on one table: the rule, and the state that it reads and writes.
struct Update {
  int rule = 0;  ///< An index into `Rules`
  Step<double> step{};
  float* moments = nullptr;         ///< For each row: one number, or `kMoments` runs of `width`
  float* second_moments = nullptr;  ///< If not null, the second of two runs is here, as in torch

  double halflife = 0;
  const std::byte* counts = nullptr;  ///< Float64 counts that steer the decay, at any alignment
  std::int64_t counts_stride = 0;
  double* counter = nullptr;  ///< With `prev_iter`, where this step's touches are counted
  std::int64_t* prev_iter = nullptr;
  std::int64_t iteration = 0;

  double clip_ratio = 0;  ///< CowClip; off at 0
  double clip_floor = 0;

  std::uint64_t seed = 0;  ///< For stochastic rounding
  /// On the host, if not null: each row's noise, in place of that from `seed` and its number.
  const std::uint64_t* noise_keys = nullptr;
  double beta1 = 0;
  double beta2 = 0;

  std::int32_t* stamps = nullptr;  ///< On a GPU, if not null: a row that is updated gets `stamp`
  std::int32_t stamp = 0;

  bool saturates = false;  ///< Whether each row's summed gradient goes through `saturated`

  /// Row 0's run number `m`.
  [[nodiscard]] HOTROW_INLINE float* moments_from(int m, std::int64_t width) const {
    return m == 1 && second_moments != nullptr ? second_moments : moments + (m * width);
  }

  /// From one row's run to the next's, if a row has `count` moments in all.
  [[nodiscard]] HOTROW_INLINE std::int64_t moment_pitch(std::int64_t count) const {
    return second_moments != nullptr ? count / 2 : count;
  }

  /// Settles all that depends on the step's number, which counts from 1.
  HOTROW_INLINE void start_step(std::int64_t number) {
    const auto steps = static_cast<double>(number);
    step.root_bias2 = sqrt(1 - pow(beta2, steps));
    step.bias_correction = step.root_bias2 / (1 - pow(beta1, steps));
    step.is_first = number == 1;
    iteration = number;
    seed = mix64(seed, number);
  }
};

/// A float32 sum of its squares stops growing at 2^25 times one of them, which is still finite.
constexpr double kLargestGradient = 1e15;

/// Whatever squares a gradient also divides by its size, so this hardly changes a step.
template <class Real>
HOTROW_INLINE Real saturated(Real gradient) {
  constexpr auto kLargest = static_cast<Real>(kLargestGradient);
  if (gradient > kLargest) return kLargest;
  return gradient < -kLargest ? -kLargest : gradient;
}

/// CowClip: what to scale a row's gradient by, if the row occurs `count` times in the batch.
template <class Real>
HOTROW_INLINE Real clip_scale(Real grad_norm, Real weight_norm, Real count, const Update& update) {
  const auto relative = static_cast<Real>(update.clip_ratio) * weight_norm;
  const auto floor = static_cast<Real>(update.clip_floor);
  const Real limit = count * (relative > floor ? relative : floor);
  return grad_norm > limit ? limit / grad_norm : 1;
}

}  // namespace hotrow
