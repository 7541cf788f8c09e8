// A stable sort and a prefix sum: all that hotrow takes from CUB.
#pragma once

#include "backend/cuda/launch.cuh"

namespace hotrow::cuda {

/// Throws ValueError unless entries can be numbered in 31 bits.
std::uint32_t checked_count(std::int64_t count);

/// Pairs of a key and a value, in scratch. Keys take 32 bits where those are enough, which makes
/// the sort move a third less.
class Keyed {
 public:
  /// To be filled, with no key above `largest`.
  Keyed(const CudaBackend& device, std::int64_t size, std::uint64_t largest);

  void sort(const CudaBackend& device);

  __device__ void put(std::int64_t at, std::uint64_t key, std::uint32_t value) const {
    if (bits_ > 32) {
      static_cast<std::uint64_t*>(keys_)[at] = key;
    } else {
      static_cast<std::uint32_t*>(keys_)[at] = static_cast<std::uint32_t>(key);
    }
    values_[at] = value;
  }

  __device__ std::uint64_t key(std::int64_t at) const {
    return bits_ > 32 ? static_cast<const std::uint64_t*>(keys_)[at]
                      : static_cast<const std::uint32_t*>(keys_)[at];
  }

  __device__ std::uint32_t value(std::int64_t at) const { return values_[at]; }

  std::uint32_t count;

 private:
  template <class Key>
  void sort_as(const CudaBackend& device);

  int bits_;
  void* keys_;
  std::uint32_t* values_;
};

/// Replaces each number with the sum of those before it.
void exclusive_sum(const CudaBackend& device, std::uint32_t* numbers, std::uint32_t count);

}  // namespace hotrow::cuda
