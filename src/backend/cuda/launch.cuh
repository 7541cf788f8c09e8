// The three ways to start a kernel. A body is a small struct of pointers and sizes.
#pragma once

#include <cuda_runtime.h>

#include "backend/cuda/backend.h"

namespace hotrow::cuda {

inline constexpr int kBlockThreads = 256;
inline constexpr int kWarp = 32;

HOTROW_INLINE std::int64_t divide_up(std::int64_t count, std::int64_t unit) {
  return (count + unit - 1) / unit;
}

/// The base-2 logarithm of the size of a team for `lanes` pieces of work.
HOTROW_INLINE int team_shift(std::int64_t lanes) {
  int shift = 0;
  while ((1 << shift) < kWarp && (1 << shift) < lanes) ++shift;
  return shift;
}

/// Neighbouring lanes of a warp that work on one row. Their number is a power of two.
struct Team {
  /// The calling thread's, of `1 << shift` lanes.
  __device__ explicit Team(int shift)
      : size(1 << shift),
        lane(static_cast<int>(threadIdx.x) & (size - 1)),
        mask((~0U >> (kWarp - size)) << ((threadIdx.x % kWarp) - lane)) {}

  /// Every lane gets the same result, in an order that never changes.
  template <class T, class Combine>
  __device__ T reduce(T value, Combine combine) const {
    for (int distance = size / 2; distance > 0; distance /= 2) {
      value = combine(value, __shfl_xor_sync(mask, value, distance));
    }
    return value;
  }

  template <class T>
  __device__ T sum(T value) const {
    return reduce(value, [](T a, T b) { return a + b; });
  }

  /// A bit for each of the team's lanes that brings true, at its place in the warp.
  __device__ unsigned ballot(bool value) const {
    return __ballot_sync(mask, static_cast<int>(value));
  }

  __device__ void sync() const { __syncwarp(mask); }

  int size;
  int lane;
  unsigned mask;
};

template <class Body>
__global__ void __launch_bounds__(kBlockThreads)
    team_kernel(const __grid_constant__ Body body, std::int64_t count, int shift) {
  const std::int64_t teams = (std::int64_t{gridDim.x} * kBlockThreads) >> shift;
  const std::int64_t first = ((std::int64_t{blockIdx.x} * kBlockThreads) + threadIdx.x) >> shift;
  for (std::int64_t item = first; item < count; item += teams) body(item, Team(shift));
}

template <class Body>
__global__ void __launch_bounds__(kBlockThreads)
    thread_kernel(const __grid_constant__ Body body, std::int64_t count) {
  const std::int64_t first = (std::int64_t{blockIdx.x} * kBlockThreads) + threadIdx.x;
  for (auto item = first; item < count; item += std::int64_t{gridDim.x} * kBlockThreads) body(item);
}

template <class Body>
__global__ void __launch_bounds__(kBlockThreads)
    block_kernel(const __grid_constant__ Body body, std::int64_t count) {
  for (std::int64_t item = blockIdx.x; item < count; item += gridDim.x) body(item);
}

template <class Kernel, class... Arguments>
void launch(cudaStream_t stream, std::int64_t threads, Kernel kernel,
            const Arguments&... arguments) {
  constexpr std::int64_t kMostBlocks = 1 << 20;
  if (threads == 0) return;
  cudaLaunchConfig_t config{};
  config.gridDim.x = std::min(kMostBlocks, divide_up(threads, kBlockThreads));
  config.gridDim.y = config.gridDim.z = config.blockDim.y = config.blockDim.z = 1;
  config.blockDim.x = kBlockThreads;
  config.stream = stream;
  check(cudaLaunchKernelEx(&config, kernel, arguments...));
}

/// Calls `body(item)` for each of `count` items, with a thread each.
template <class Body>
void for_each(const CudaBackend& device, std::int64_t count, const Body& body) {
  launch(device.stream(), count, thread_kernel<Body>, body, count);
}

/// Calls `body(item, team)`, with a team that covers `lanes` pieces of work, up to a warp.
template <class Body>
void for_each_team(const CudaBackend& device, std::int64_t count, std::int64_t lanes,
                   const Body& body) {
  const int shift = team_shift(lanes);
  launch(device.stream(), count << shift, team_kernel<Body>, body, count, shift);
}

/// Calls `body(item)` on all threads of a block.
template <class Body>
void for_each_block(const CudaBackend& device, std::int64_t count, const Body& body) {
  launch(device.stream(), count * kBlockThreads, block_kernel<Body>, body, count);
}

/// A host array that a kernel reads. A single item travels with the kernel's arguments.
template <class T>
struct List {
  List(const CudaBackend& device, std::span<const T> items) : size(std::ssize(items)) {
    if (size == 1) only = items.front();
    if (size > 1) all = device.upload(items);
  }

  __device__ const T& operator[](std::int64_t i) const { return all != nullptr ? all[i] : only; }

  std::int64_t size;
  const T* all = nullptr;
  T only{};
};

/// The first of `[begin, end)` for which `holds` is false; it is true for all before that.
template <class Holds>
__device__ std::int64_t partition_point(std::int64_t begin, std::int64_t end, Holds holds) {
  while (begin < end) {
    const std::int64_t middle = begin + ((end - begin) / 2);
    if (holds(middle)) {
      begin = middle + 1;
    } else {
      end = middle;
    }
  }
  return begin;
}

/// The same, for an answer that is likely to lie near `guess`, which is in `[begin, end]`.
template <class Holds>
__device__ std::int64_t partition_point_near(std::int64_t guess, std::int64_t begin,
                                             std::int64_t end, Holds holds) {
  std::int64_t low = guess;
  std::int64_t high = guess;
  for (std::int64_t reach = 1; high < end && holds(high); reach *= 2) {
    low = high + 1;
    high = end - high > reach ? high + reach : end;
  }
  for (std::int64_t reach = 1; low <= guess && low > begin && !holds(low - 1); reach *= 2) {
    high = low - 1;
    low = high - begin >= reach ? high - reach + 1 : begin;
  }
  return partition_point(low, high, holds);
}

__device__ inline bool is_below(std::int64_t id, std::int64_t limit) {
  return static_cast<std::uint64_t>(id) < static_cast<std::uint64_t>(limit);
}

}  // namespace hotrow::cuda
