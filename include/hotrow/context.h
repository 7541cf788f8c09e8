// Where a call runs.
#pragma once

#include <cstdint>
#include <string_view>

namespace hotrow {

enum class Device : std::uint8_t { kCpu, kCuda };

/// Lends a call its scratch memory on a GPU.
class Workspace {
 public:
  Workspace() = default;
  Workspace(const Workspace&) = delete;
  Workspace& operator=(const Workspace&) = delete;
  virtual ~Workspace() = default;

  /// Device memory, aligned to 256 bytes. Once the call has returned, work that is queued on the
  /// same stream may use it again.
  virtual void* allocate(std::int64_t bytes) = 0;
};

/// The device that holds all of a call's arrays. `Context{}` is the CPU.
struct Context {
  Device device = Device::kCpu;
  int device_index = 0;
  void* stream = nullptr;          ///< A `cudaStream_t`; unused on the CPU.
  Workspace* workspace = nullptr;  ///< By default, the stream's own memory pool.
  /// On a GPU: wait for the checks of the data, so that a bad call throws and changes nothing.
  bool strict = false;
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
