// Stored element types, and their way into and out of the numbers that sums use.
#pragma once

#include <cuda_fp16.h>

#include <cstring>
#include <type_traits>

#include "backend/cuda/launch.cuh"

namespace hotrow::cuda {

template <class T>
inline constexpr bool kIsHalf = std::is_same_v<T, Float16> || std::is_same_v<T, BFloat16>;

/// The type in which `T` is added up.
template <class T>
using Sum = std::conditional_t<kIsHalf<T>, float, T>;

/// Columns that a lane takes at once, where widths and addresses allow.
inline constexpr int kWide = 4;

/// Neighbouring elements, which one instruction moves.
template <class T, int N>
struct alignas(sizeof(T) * N < 16 ? sizeof(T) * N : 16) Pack {
  T at[N];
};

/// Whether all of these addresses and strides suit a `Pack` of `kWide` elements of that size.
template <class... Places>
bool suit_packs(std::int64_t element_bytes, Places... places) {
  const auto bits = [](auto place) {
    if constexpr (std::is_pointer_v<decltype(place)>) {
      return reinterpret_cast<std::uintptr_t>(place);
    } else {
      return static_cast<std::uintptr_t>(place);
    }
  };
  return (bits(places) | ...) % std::min<std::int64_t>(16, kWide * element_bytes) == 0;
}

template <class T>
__device__ Sum<T> widen(T value) {
  if constexpr (std::is_same_v<T, Float16>) {
    return __half2float(__ushort_as_half(value.bits));
  } else if constexpr (std::is_same_v<T, BFloat16>) {
    return __uint_as_float(std::uint32_t{value.bits} << 16);
  } else {
    return value;
  }
}

/// To the nearest value, ties to even.
template <class T, class Real>
__device__ T narrow(Real value) {
  if constexpr (std::is_same_v<T, Float16>) {
    return {__half_as_ushort(__float2half_rn(value))};
  } else if constexpr (std::is_same_v<T, BFloat16>) {
    const std::uint32_t bits = __float_as_uint(value);
    const bool is_nan = (bits & 0x7FFFFFFF) > 0x7F800000;
    return {static_cast<std::uint16_t>(is_nan ? (bits >> 16) | 0x40
                                              : (bits + 0x7FFF + ((bits >> 16) & 1)) >> 16)};
  } else {
    return static_cast<T>(value);
  }
}

/// A value whose bytes lie `step` apart, at any address.
template <class T>
__device__ T read_bytes(const std::byte* from, std::int64_t step) {
  std::byte bytes[sizeof(T)];
  for (int i = 0; i < static_cast<int>(sizeof(T)); ++i) bytes[i] = from[i * step];
  T value;
  memcpy(&value, bytes, sizeof(T));
  return value;
}

/// From any address.
template <class T>
__device__ T read(const std::byte* from) {
  if (reinterpret_cast<std::uintptr_t>(from) % sizeof(T) != 0) return read_bytes<T>(from, 1);
  return *reinterpret_cast<const T*>(from);
}

/// Calls `body(T{})` for the float type `dtype`, in a kernel.
template <class Body>
__device__ auto with_float(DType dtype, const Body& body) {
  if (dtype == DType::kFloat32) return body(float{});
  if (dtype == DType::kFloat64) return body(double{});
  if (dtype == DType::kFloat16) return body(Float16{});
  return body(BFloat16{});
}

/// Calls `body(T{})` for `Real` itself or, if `dtype` is one, for the 16-bit type that it sums.
template <class Real, class Body>
__device__ auto with_stored(DType dtype, const Body& body) {
  if constexpr (std::is_same_v<Real, float>) {
    if (dtype == DType::kFloat16) return body(Float16{});
    if (dtype == DType::kBFloat16) return body(BFloat16{});
  }
  return body(Real{});
}

/// Elements `index` on of an array of type `dtype`, whose sums are of type `Real`.
template <class Real, int N>
__device__ Pack<Real, N> load(const std::byte* array, DType dtype, std::int64_t index) {
  return with_stored<Real>(dtype, [&](auto stored) {
    using T = decltype(stored);
    const auto raw = *reinterpret_cast<const Pack<T, N>*>(array + (index * sizeof(T)));
    Pack<Real, N> values;
    for (int k = 0; k < N; ++k) values.at[k] = widen(raw.at[k]);
    return values;
  });
}

template <class Real, int N>
__device__ void store(std::byte* array, DType dtype, std::int64_t index, Pack<Real, N> values) {
  with_stored<Real>(dtype, [&](auto stored) {
    using T = decltype(stored);
    Pack<T, N> raw;
    for (int k = 0; k < N; ++k) raw.at[k] = narrow<T>(values.at[k]);
    *reinterpret_cast<Pack<T, N>*>(array + (index * sizeof(T))) = raw;
  });
}

/// One float of any type, at any address.
__device__ inline double read_float(const std::byte* from, DType dtype) {
  return with_float(dtype,
                    [&](auto stored) -> double { return widen(read<decltype(stored)>(from)); });
}

/// Calls `body(T{})` for the float type `dtype`, on the host.
template <class Body>
void visit_float(DType dtype, const Body& body) {
  if (dtype == DType::kFloat32) return body(float{});
  if (dtype == DType::kFloat64) return body(double{});
  if (dtype == DType::kFloat16) return body(Float16{});
  body(BFloat16{});
}

/// Calls `body(columns)`, with `kWide` or 1 as a constant.
template <class Body>
void visit_width(bool wide, const Body& body) {
  if (wide) return body(std::integral_constant<int, kWide>{});
  body(std::integral_constant<int, 1>{});
}

}  // namespace hotrow::cuda
