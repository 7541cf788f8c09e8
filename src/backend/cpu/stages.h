// Loops whose stores go where their loads say.
#pragma once

#include <array>
#include <cstdint>
#include <type_traits>

#include "common/portable.h"

namespace hotrow::cpu {
namespace detail {

template <class Value, std::size_t N, class Stage, class... Later>
HOTROW_INLINE void run_stages(const std::array<Value, N>& values, const Stage& stage,
                              const Later&... later) {
  if constexpr (sizeof...(Later) == 0) {
#pragma GCC unroll 8
    for (std::size_t k = 0; k < N; ++k) stage(values[k]);
  } else {
    std::array<std::invoke_result_t<Stage, Value>, N> results;
#pragma GCC unroll 8
    for (std::size_t k = 0; k < N; ++k) results[k] = stage(values[k]);
    run_stages(results, later...);
  }
}

}  // namespace detail

/// Hands each of `[begin, end)` to the first stage, its result to the second, and so on. Several go
/// through one stage before any enters the next. A CPU that is guarded against Spectre holds a load
/// back until it knows where all earlier stores went, so a plain loop would run one at a time.
template <class... Stages>
HOTROW_INLINE void in_stages(std::int64_t begin, std::int64_t end, const Stages... stages) {
  for (std::int64_t i = begin; i + 8 <= end; i += 8) {
    detail::run_stages(std::array{i, i + 1, i + 2, i + 3, i + 4, i + 5, i + 6, i + 7}, stages...);
  }
  for (std::int64_t i = end - ((end - begin) % 8); i < end; ++i) {
    detail::run_stages(std::array{i}, stages...);
  }
}

}  // namespace hotrow::cpu
