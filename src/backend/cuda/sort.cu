#include "backend/cuda/sort.cuh"

#include <bit>
#include <cub/device/device_radix_sort.cuh>
#include <cub/device/device_scan.cuh>

#include "hotrow/error.h"

namespace hotrow::cuda {
namespace {

/// CUB is called twice: once to ask how much memory it needs.
template <class Call>
void with_cub_memory(const CudaBackend& device, const Call& call) {
  std::size_t bytes = 0;
  check(call(nullptr, bytes));
  check(call(device.scratch<std::byte>(static_cast<std::int64_t>(bytes) + 1), bytes));
}

}  // namespace

std::uint32_t checked_count(std::int64_t count) {
  if (count < std::int64_t{1} << 31) return static_cast<std::uint32_t>(count);
  throw ValueError("there are " + std::to_string(count) + " ids, but a GPU groups fewer than 2^31");
}

Keyed::Keyed(const CudaBackend& device, std::int64_t size, std::uint64_t largest)
    : count(checked_count(size)),
      bits_(static_cast<int>(std::bit_width(largest | 1))),
      keys_(device.scratch<std::uint32_t>(bits_ > 32 ? 2 * size : size)),
      values_(device.scratch<std::uint32_t>(size)) {}

void Keyed::sort(const CudaBackend& device) {
  if (count > 1) bits_ > 32 ? sort_as<std::uint64_t>(device) : sort_as<std::uint32_t>(device);
}

template <class Key>
void Keyed::sort_as(const CudaBackend& device) {
  cub::DoubleBuffer<Key> keys(static_cast<Key*>(keys_), device.scratch<Key>(count));
  cub::DoubleBuffer<std::uint32_t> values(values_, device.scratch<std::uint32_t>(count));
  with_cub_memory(device, [&](void* memory, std::size_t& bytes) {
    return cub::DeviceRadixSort::SortPairs(memory, bytes, keys, values, count, 0, bits_,
                                           device.stream());
  });
  keys_ = keys.Current();
  values_ = values.Current();
}

void exclusive_sum(const CudaBackend& device, std::uint32_t* numbers, std::uint32_t count) {
  with_cub_memory(device, [&](void* memory, std::size_t& bytes) {
    return cub::DeviceScan::ExclusiveSum(memory, bytes, numbers, numbers, count, device.stream());
  });
}

}  // namespace hotrow::cuda
