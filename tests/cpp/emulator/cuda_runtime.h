// The device side of the emulator: kernels are plain functions, and each thread is a coroutine.
#pragma once

#include <bit>
#include <cmath>
#include <cstdint>
#include <cstring>
#include <utility>

#include "cuda_runtime_api.h"
#include "emulator.h"

// NOLINTBEGIN(bugprone-reserved-identifier)
#define __device__
#define __global__
#define __grid_constant__
#define __shared__ static  // Blocks run one after another
#define __launch_bounds__(threads)

using std::fma;
using std::isfinite;
using std::isnan;
using std::sqrt;

struct dim3 {
  unsigned x, y, z;
};

struct cudaLaunchConfig_t {
  dim3 gridDim;
  dim3 blockDim;
  cudaStream_t stream;
};

inline dim3 gridDim;
inline dim3 blockIdx;
inline dim3 threadIdx;

namespace emulator {

void run_grid(const cudaLaunchConfig_t& config, const std::function<void()>& kernel);

/// Waits for the lanes in `mask`, and returns the value that the lane `distance` away brought. With
/// no distance, it returns a bit for each lane that brought other than 0.
std::uint64_t meet_lanes(unsigned mask, std::uint64_t value, int distance = 0);

/// Waits for the whole block, and tells whether any thread brought true.
bool meet_block(bool value);

}  // namespace emulator

template <class Kernel, class... Arguments>
cudaError_t cudaLaunchKernelEx(const cudaLaunchConfig_t* config, Kernel kernel,
                               const Arguments&... arguments) {
  emulator::enqueue(
      [=, grid = *config] { emulator::run_grid(grid, [&] { kernel(arguments...); }); });
  return cudaSuccess;
}

template <class T>
T __shfl_xor_sync(unsigned mask, T value, int distance) {
  std::uint64_t bits = 0;
  std::memcpy(&bits, &value, sizeof(T));
  bits = emulator::meet_lanes(mask, bits, distance);
  std::memcpy(&value, &bits, sizeof(T));
  return value;
}

inline unsigned __ballot_sync(unsigned mask, int value) {
  return emulator::meet_lanes(mask, value);
}
inline int __popc(unsigned bits) { return std::popcount(bits); }
inline void __syncwarp(unsigned mask) { emulator::meet_lanes(mask, 0); }
inline void __syncthreads() { emulator::meet_block(false); }
inline int __syncthreads_or(int value) { return emulator::meet_block(value != 0) ? 1 : 0; }
inline void __threadfence() {}
inline void __threadfence_system() {}

inline unsigned atomicCAS(unsigned* at, unsigned expected, unsigned value) {
  const unsigned old = *at;
  if (old == expected) *at = value;
  return old;
}

template <class T>
T atomicExch(T* at, T value) {
  return std::exchange(*at, value);
}

inline unsigned long long atomicMin(unsigned long long* at, unsigned long long value) {
  return std::exchange(*at, value < *at ? value : *at);
}

inline float __uint_as_float(std::uint32_t bits) { return std::bit_cast<float>(bits); }
inline std::uint32_t __float_as_uint(float value) { return std::bit_cast<std::uint32_t>(value); }
// NOLINTEND(bugprone-reserved-identifier)
