// Half precision for the emulator, by way of the CPU's baseline kernels.
#pragma once

#define HOTROW_ISA emulated
#include "backend/cpu/simd/formats.h"

// NOLINTBEGIN(bugprone-reserved-identifier)
inline hotrow::Float16 __ushort_as_half(std::uint16_t bits) { return {bits}; }
inline std::uint16_t __half_as_ushort(hotrow::Float16 half) { return half.bits; }

inline float __half2float(hotrow::Float16 half) {
  return hotrow::cpu::emulated::load<hotrow::Float16>(&half, 1)[0];
}

inline hotrow::Float16 __float2half_rn(float value) {
  hotrow::Float16 half{};
  hotrow::cpu::emulated::store<hotrow::Float16>(&half, hotrow::cpu::emulated::splat(value), 1);
  return half;
}
// NOLINTEND(bugprone-reserved-identifier)
