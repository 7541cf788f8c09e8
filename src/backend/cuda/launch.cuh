// The three ways to start a kernel. A body is a small struct of pointers and sizes.
#pragma once

#include <cuda_runtime.h>

#include <bit>

#include "backend/cuda/backend.h"

namespace hotrow::cuda {

inline constexpr int kBlockThreads = 256;
inline constexpr int kWarp = 32;

/// Neighbouring lanes of a warp that work on one row. Their number is a power of two.
struct Team {
  int lane;
  int size;
  unsigned mask;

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

  __device__ void sync() const { __syncwarp(mask); }
};

template <class Body>
__global__ void __launch_bounds__(kBlockThreads)
    team_kernel(const __grid_constant__ Body body, std::int64_t count, int shift) {
  const int size = 1 << shift;
  const int lane = static_cast<int>(threadIdx.x) & (size - 1);
  const Team team{lane, size, (~0U >> (kWarp - size)) << ((threadIdx.x % kWarp) - lane)};
  const std::int64_t teams = (std::int64_t{gridDim.x} * kBlockThreads) >> shift;
  const std::int64_t first = ((std::int64_t{blockIdx.x} * kBlockThreads) + threadIdx.x) >> shift;
  for (std::int64_t item = first; item < count; item += teams) body(item, team);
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
void launch(const CudaBackend& device, std::int64_t threads, Kernel kernel,
            const Arguments&... arguments) {
  constexpr std::int64_t kMostBlocks = 1 << 20;
  if (threads == 0) return;
  cudaLaunchConfig_t config{};
  config.gridDim.x = std::min(kMostBlocks, (threads + kBlockThreads - 1) / kBlockThreads);
  config.gridDim.y = config.gridDim.z = config.blockDim.y = config.blockDim.z = 1;
  config.blockDim.x = kBlockThreads;
  config.stream = device.stream();
  check(cudaLaunchKernelEx(&config, kernel, arguments...));
}

/// Calls `body(item)` for each of `count` items, with a thread each.
template <class Body>
void for_each(const CudaBackend& device, std::int64_t count, const Body& body) {
  launch(device, count, thread_kernel<Body>, body, count);
}

/// Calls `body(item, team)`, with a team that covers `lanes` pieces of work, up to a warp.
template <class Body>
void for_each_team(const CudaBackend& device, std::int64_t count, std::int64_t lanes,
                   const Body& body) {
  const auto size = static_cast<unsigned>(std::clamp<std::int64_t>(lanes, 1, kWarp));
  const int shift = std::countr_zero(std::bit_ceil(size));
  launch(device, count << shift, team_kernel<Body>, body, count, shift);
}

/// Calls `body(item)` on all threads of a block.
template <class Body>
void for_each_block(const CudaBackend& device, std::int64_t count, const Body& body) {
  launch(device, count * kBlockThreads, block_kernel<Body>, body, count);
}

/// A host array that a kernel reads. A single item travels with the kernel's arguments.
template <class T>
struct List {
  List(const CudaBackend& device, std::span<const T> items) : size(std::ssize(items)) {
    if (size == 1) only = items.front();
    if (size > 1) all = static_cast<const T*>(device.upload(items.data(), items.size_bytes()));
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

__device__ inline bool is_below(std::int64_t id, std::int64_t limit) {
  return static_cast<std::uint64_t>(id) < static_cast<std::uint64_t>(limit);
}

}  // namespace hotrow::cuda
