// Where a call runs.
#pragma once

#include <cstdint>
#include <string_view>

namespace hotrow {

enum class Device : std::uint8_t { kCpu, kCuda };

/// The device that holds all of a call's arrays. `Context{}` is the CPU.
struct Context {
  Device device = Device::kCpu;
  int device_index = 0;
  void* stream = nullptr;  ///< A `cudaStream_t`; unused on the CPU.
};

/// Sets the most threads that one call may use, for the whole process.
void set_num_threads(std::int64_t count);

/// By default `OMP_NUM_THREADS`, or else the CPUs that the process may use. 1 in a forked child.
int get_num_threads();

/// The CPU kernels in use: "baseline", "avx2" or "avx512". `HOTROW_ISA` caps the choice.
std::string_view instruction_set();

/// Such as "0.1.0".
std::string_view version();

}  // namespace hotrow
