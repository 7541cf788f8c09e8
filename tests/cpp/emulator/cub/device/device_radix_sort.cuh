// CUB's sort, for the emulator.
#pragma once

#include <algorithm>
#include <cstdint>
#include <numeric>

#include "cuda_runtime_api.h"
#include "emulator.h"

namespace cub {

template <class T>
struct DoubleBuffer {
  DoubleBuffer(T* first, T* second) : current(first), other(second) {}
  [[nodiscard]] T* Current() const { return current; }

  T* current;
  T* other;
};

struct DeviceRadixSort {
  template <class Key, class Value>
  static cudaError_t SortPairs(void* memory, std::size_t& bytes, DoubleBuffer<Key>& keys,
                               DoubleBuffer<Value>& values, std::uint32_t count, int begin_bit,
                               int end_bit, cudaStream_t /*stream*/) {
    // CUB 3 sorts one tile in one kernel. For more it clears two arrays, counts the digits and sums
    // the counts, and then has a memset and a kernel for each digit.
    const int launches = count <= 2304 ? 1 : 4 + (2 * ((end_bit - begin_bit + 7) / 8));
    bytes = 16'384 + (count / 4);
    if (memory == nullptr) return cudaSuccess;
    emulator::enqueue(
        [=] {
          std::vector<int> order(count);
          std::iota(order.begin(), order.end(), 0);
          std::ranges::sort(order, {}, [&](int i) {
            const std::uint64_t key = keys.current[i];
            return std::pair(key >> begin_bit << (64 - end_bit + begin_bit), i);
          });
          for (std::uint32_t i = 0; i < count; ++i) {
            keys.other[i] = keys.current[order[i]];
            values.other[i] = values.current[order[i]];
          }
        },
        launches);
    std::swap(keys.current, keys.other);
    std::swap(values.current, values.other);
    return cudaSuccess;
  }
};

}  // namespace cub
