// The decayed count: how hot a row is.
#pragma once

#include <cmath>
#include <cstdint>

#include "common/portable.h"

namespace hotrow {

/// 2^(-i / 256), by its Taylor series, so that the compiler builds the table.
struct PowersOfAHalf {
  static constexpr int kSteps = 256;
  static constexpr double kLn2 = 0.6931471805599453094;
  double values[kSteps] = {};

  consteval PowersOfAHalf() {
    for (int i = 0; i < kSteps; ++i) {
      double sum = 1;
      for (int term = 24; term > 0; --term) sum = 1 - (sum * (kLn2 * i / kSteps) / term);
      values[i] = sum;
    }
  }
};

constexpr PowersOfAHalf kPowers;

/// 2^-x for `x` in [0, 1000], within a few units in the last place, and exact for whole `x`.
HOTROW_INLINE double half_to_the(double x) {
#ifdef __CUDA_ARCH__
  return exp2(-x);
#else
  const double scaled = x * PowersOfAHalf::kSteps;
  const auto steps = static_cast<std::uint64_t>(static_cast<std::int64_t>(scaled));
  const double r = (static_cast<double>(static_cast<std::int64_t>(steps)) - scaled) *
                   (PowersOfAHalf::kLn2 / PowersOfAHalf::kSteps);
  const double rest = 1 + (r * (1 + (r * (1. / 2 + (r * (1. / 6 + (r * (1. / 24))))))));
  const auto bits =
      __builtin_bit_cast(std::uint64_t, kPowers.values[steps % PowersOfAHalf::kSteps]);
  return rest * __builtin_bit_cast(double, bits - ((steps / PowersOfAHalf::kSteps) << 52));
#endif
}

/// What a count that was last touched at `then` is worth at `now`.
HOTROW_INLINE double decayed(double count, std::int64_t then, std::int64_t now, double halflife) {
  // Unsigned, since the gap between two int64 values may not fit in one.
  const std::uint64_t gap =
      static_cast<std::uint64_t>(now) - static_cast<std::uint64_t>(then < now ? then : now);
  const double halvings = static_cast<double>(gap) / halflife;
  if (halvings <= 1000) return count * half_to_the(halvings);
  // Beside the 1 that a touch adds, nothing is left of any count that really occurs.
  return count < 1e200 && count > -1e200 ? 0 : count * exp2(-halvings);
}

/// Counts `times` touches of one row at step `now`.
HOTROW_INLINE void touch(double& count, std::int64_t& last, std::int64_t now, double halflife,
                         double times = 1) {
  // Repeats within a step, and counts that never decay, are most of the touches.
  const bool undecayed = last >= now || halflife == HUGE_VAL;
  count = times + (undecayed ? count : decayed(count, last, now, halflife));
  last = last < now ? now : last;
}

}  // namespace hotrow
