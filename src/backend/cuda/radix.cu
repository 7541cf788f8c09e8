#include "backend/cuda/radix.h"

#include <bit>
#include <cub/device/device_radix_sort.cuh>

#include "hotrow/error.h"

namespace hotrow::cuda {
namespace {

std::int64_t checked_count(std::int64_t count) {
  if (count < std::int64_t{1} << 31) return count;
  throw ValueError("there are " + std::to_string(count) + " ids, but a GPU groups fewer than 2^31");
}

}  // namespace

Keyed::Keyed(const CudaBackend& device, std::int64_t size)
    : count(checked_count(size)),
      keys(device.scratch<std::uint64_t>(size)),
      positions(device.scratch<std::uint32_t>(size)) {}

void Keyed::sort(const CudaBackend& device, std::uint64_t largest) {
  if (count == 0) return;
  const Keyed spare(device, count);
  cub::DoubleBuffer<std::uint64_t> both_keys(keys, spare.keys);
  cub::DoubleBuffer<std::uint32_t> both_positions(positions, spare.positions);
  const auto bits = static_cast<int>(std::bit_width(largest | 1));
  std::size_t bytes = 0;
  const auto run = [&](void* memory) {
    check(cub::DeviceRadixSort::SortPairs(memory, bytes, both_keys, both_positions,
                                          static_cast<int>(count), 0, bits, device.stream()));
  };
  run(nullptr);  // Only asks for the size
  run(device.scratch<std::byte>(static_cast<std::int64_t>(bytes) + 1));
  keys = both_keys.Current();
  positions = both_positions.Current();
}

}  // namespace hotrow::cuda
