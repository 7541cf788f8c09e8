// Stored element types, and their way into and out of the vectors that sums use.
#pragma once

#include "backend/cpu/simd/vec.h"
#include "hotrow/dtype.h"

namespace hotrow::cpu::HOTROW_ISA {

template <class T>
inline constexpr bool kIsHalf = std::is_same_v<T, Float16> || std::is_same_v<T, BFloat16>;

/// The type in which `T` is added up.
template <class T>
using Sum = std::conditional_t<kIsHalf<T>, float, T>;

using Floats = Vec<float>;
using Words = Vec<std::uint32_t>;
using Halves = Lanes<std::uint16_t, kLanes<float>>;

HOTROW_INLINE Words widen_bits(Halves halves) {
#ifdef __AVX512F__
  return bit_cast<Words>(_mm512_maskz_cvtepu16_epi32(0xFFFF, bit_cast<__m256i>(halves)));
#elif defined(__AVX2__)
  return bit_cast<Words>(_mm256_cvtepu16_epi32(bit_cast<__m128i>(halves)));
#else
  return convert_lanes<std::uint32_t>(halves);
#endif
}

HOTROW_INLINE Floats widen(Halves halves, BFloat16 /*format*/) {
  return bit_cast<Floats>(widen_bits(halves) << 16);
}

HOTROW_INLINE Floats widen(Halves halves, Float16 /*format*/) {
#ifdef __AVX512F__
  return _mm512_maskz_cvtph_ps(0xFFFF, bit_cast<__m256i>(halves));
#elif defined(__AVX2__)
  return _mm256_cvtph_ps(bit_cast<__m128i>(halves));
#else
  const Words bits = widen_bits(halves);
  const Words size = bits & 0x7FFF;
  const Floats subnormal = convert_lanes<float>(bit_cast<Vec<std::int32_t>>(size)) * 0x1p-24F;
  Words wide = (size << 13) + (112U << 23);  // The exponents' biases differ by 112
  wide = size >= 0x7C00 ? wide | 0x7F800000 : wide;
  wide = size < 0x400 ? bit_cast<Words>(subnormal) : wide;
  return bit_cast<Floats>(wide | ((bits & 0x8000) << 16));
#endif
}

/// To the nearest value, ties to even.
HOTROW_INLINE Halves narrow(Floats values, BFloat16 /*format*/) {
  const auto bits = bit_cast<Words>(values);
  const Words rounded = (bits + 0x7FFF + ((bits >> 16) & 1)) >> 16;
  return convert_lanes<std::uint16_t>((bits & 0x7FFFFFFF) > 0x7F800000 ? (bits >> 16) | 0x40
                                                                       : rounded);
}

HOTROW_INLINE Halves narrow(Floats values, Float16 /*format*/) {
#ifdef __AVX512F__
  return bit_cast<Halves>(_mm512_maskz_cvtps_ph(0xFFFF, values, _MM_FROUND_TO_NEAREST_INT));
#elif defined(__AVX2__)
  return bit_cast<Halves>(_mm256_cvtps_ph(values, _MM_FROUND_TO_NEAREST_INT));
#else
  const auto bits = bit_cast<Words>(values);
  const Words size = bits & 0x7FFFFFFF;
  // Beside 0.5, a float's last place is worth 2^-24, as is a subnormal half's.
  const Words subnormal = bit_cast<Words>(bit_cast<Floats>(size) + 0.5F) - 0x3F000000;
  Words half = (size - (112U << 23) + 0xFFF + ((size >> 13) & 1)) >> 13;
  half = size < (113U << 23) ? subnormal : half;
  half = size >= (143U << 23) ? splat<std::uint32_t>(0x7C00) : half;
  half = size > 0x7F800000 ? splat<std::uint32_t>(0x7E00) : half;
  return convert_lanes<std::uint16_t>(half | ((bits >> 16) & 0x8000));
#endif
}

/// `count` elements of type `T`, from any address, and zeros after them.
template <class T>
HOTROW_INLINE Vec<Sum<T>> load(const void* from, int count = kLanes<Sum<T>>) {
  if constexpr (kIsHalf<T>) {
    return widen(read_lanes<Halves>(from, count), T{});
  } else {
    return read_lanes<Vec<T>>(from, count);
  }
}

template <class T>
HOTROW_INLINE void store(void* to, Vec<Sum<T>> values, int count = kLanes<Sum<T>>) {
  if constexpr (kIsHalf<T>) {
    write_lanes(to, narrow(values, T{}), count);
  } else {
    write_lanes(to, values, count);
  }
}

/// Calls `body(T{})` for the float type `dtype`.
template <class Body>
HOTROW_INLINE auto visit_float(DType dtype, const Body& body) {
  if (dtype == DType::kFloat32) return body(float{});
  if (dtype == DType::kFloat64) return body(double{});
  if (dtype == DType::kFloat16) return body(Float16{});
  return body(BFloat16{});
}

/// Calls `body(at, count)` on the vectors of `T` that cover `size` elements.
template <class T, class Body>
HOTROW_INLINE void for_each_vector(std::int64_t size, const Body& body) {
  std::int64_t at = 0;
  for (; at + kLanes<T> <= size; at += kLanes<T>) body(at, kLanes<T>);
  if (at < size) body(at, static_cast<int>(size - at) % kLanes<T>);
}

}  // namespace hotrow::cpu::HOTROW_ISA
