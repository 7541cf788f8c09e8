// Random bits for first weights and for stochastic rounding.
#pragma once

#include <cstdint>

#include "common/portable.h"

namespace hotrow {

/// They depend on the key and the column alone. `Words` is one uint32, or a vector of them.
template <class Words>
HOTROW_INLINE Words noise_at(std::uint64_t key, Words columns) {
  Words x = (columns + static_cast<std::uint32_t>(key)) * 0x9E3779B1U;
  x = (x ^ (x >> 15) ^ static_cast<std::uint32_t>(key >> 32)) * 0x85EBCA77U;
  return (x ^ (x >> 13)) * 0xC2B2AE3DU;
}

}  // namespace hotrow
