// Whether two arrays share memory.
#pragma once

#include <cstdint>
#include <utility>

#include "hotrow/view.h"

namespace hotrow {

/// The first address of an array that is not empty, and the one after its last.
inline std::pair<std::uintptr_t, std::uintptr_t> address_range(const ConstView& view) {
  auto first = reinterpret_cast<std::uintptr_t>(view.data());
  std::uintptr_t last = first + size_of(view.dtype());
  for (int d = 0; d < view.rank(); ++d) {
    const std::int64_t reach = (view.dim(d) - 1) * view.strides()[d];
    (reach < 0 ? first : last) += reach;
  }
  return {first, last};
}

/// By their bounds, so an array in the gaps of a strided one counts too.
inline bool overlaps(const ConstView& a, const ConstView& b) {
  if (a.size() == 0 || b.size() == 0) return false;
  const auto [a_first, a_last] = address_range(a);
  const auto [b_first, b_last] = address_range(b);
  return a_first < b_last && b_first < a_last;
}

}  // namespace hotrow
