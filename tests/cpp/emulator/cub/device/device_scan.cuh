// CUB's prefix sum, for the emulator.
#pragma once

#include <cstdint>
#include <numeric>

#include "cuda_runtime_api.h"
#include "emulator.h"

namespace cub {

struct DeviceScan {
  template <class T>
  static cudaError_t ExclusiveSum(void* memory, std::size_t& bytes, const T* from, T* to,
                                  std::uint32_t count, cudaStream_t /*stream*/) {
    constexpr int kLaunches = 2;  // The first clears the state of the tiles
    bytes = 1024 + (count / 128);
    if (memory == nullptr) return cudaSuccess;
    emulator::enqueue([=] { std::exclusive_scan(from, from + count, to, T{}); }, kLaunches);
    return cudaSuccess;
  }
};

}  // namespace cub
