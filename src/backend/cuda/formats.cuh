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

/// The columns that a lane takes at once: 16 bytes of `T`.
template <class T>
inline constexpr int kPackColumns = 16 / sizeof(T);

/// Neighbouring elements, which move together.
template <class T, int N>
struct alignas(sizeof(T) * N < 16 ? sizeof(T) * N : 16) Pack {
  T at[N];
};

/// Whether all of these addresses and strides are multiples of `bytes`.
template <class... Places>
HOTROW_INLINE bool are_aligned(std::size_t bytes, Places... places) {
  return (std::uintptr_t(places) | ...) % bytes == 0;  // A cast for pointers and numbers alike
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

/// Calls `body(T{})` for `Real` itself or, if `dtype` is one, for a 16-bit type that float32 sums.
template <class Real, class Body>
__device__ auto with_stored(DType dtype, const Body& body) {
  if constexpr (std::is_same_v<Real, float>) {
    if (dtype == DType::kFloat16) return body(Float16{});
    if (dtype == DType::kBFloat16) return body(BFloat16{});
  }
  return body(Real{});
}

/// The words that a pack moves as. nvcc would split a pack of narrower elements into small loads.
template <class T, int N>
using WordsOf = Pack<std::uint32_t, sizeof(T) * N / 4>;

/// The next `N` elements of a row that has `left` more, and zeros past its end. `kWhole` promises
/// that the pack is full and aligned; otherwise each pack goes the quickest way that it can.
template <int N, bool kWhole, class T>
__device__ Pack<T, N> load(const T* from, std::int64_t left) {
  Pack<T, N> pack{};
  if (kWhole || (left >= N && are_aligned(alignof(Pack<T, N>), from))) {
    const auto words = *reinterpret_cast<const WordsOf<T, N>*>(from);
    memcpy(&pack, &words, sizeof(pack));
  } else {
    for (int k = 0; k < N; ++k) {
      if (k < left) pack.at[k] = from[k];
    }
  }
  return pack;
}

template <bool kWhole, class T, int N>
__device__ void store(T* to, const Pack<T, N>& pack, std::int64_t left) {
  if (kWhole || (left >= N && are_aligned(alignof(Pack<T, N>), to))) {
    WordsOf<T, N> words;
    memcpy(&words, &pack, sizeof(pack));
    *reinterpret_cast<WordsOf<T, N>*>(to) = words;
  } else {
    for (int k = 0; k < N; ++k) {
      if (k < left) to[k] = pack.at[k];
    }
  }
}

template <class T, int N>
__device__ Pack<Sum<T>, N> widen(const Pack<T, N>& pack) {
  Pack<Sum<T>, N> values;
  for (int k = 0; k < N; ++k) values.at[k] = widen(pack.at[k]);
  return values;
}

template <class T, class Real, int N>
__device__ Pack<T, N> narrow(const Pack<Real, N>& values) {
  Pack<T, N> pack;
  for (int k = 0; k < N; ++k) pack.at[k] = narrow<T>(values.at[k]);
  return pack;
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

/// Calls `body(std::true_type{})` or `body(std::false_type{})`.
template <class Body>
void visit_flag(bool flag, const Body& body) {
  flag ? body(std::true_type{}) : body(std::false_type{});
}

}  // namespace hotrow::cuda
