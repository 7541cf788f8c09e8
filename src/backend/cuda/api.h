// Calling the CUDA runtime: its errors, and the state that it keeps for each thread.
#pragma once

#include <cuda_runtime_api.h>

#include <map>
#include <mutex>
#include <new>
#include <vector>

namespace hotrow::cuda {

/// Throws std::bad_alloc or std::runtime_error for a failure.
void check(cudaError_t status);

/// Makes a GPU the thread's current one for a while.
///
/// It restores the driver's context, which may be none. Setting the former device instead would
/// make a context, of hundreds of megabytes, on a GPU 0 that the program may never use.
class CurrentDevice {
 public:
  explicit CurrentDevice(int index);
  CurrentDevice(const CurrentDevice&) = delete;
  CurrentDevice& operator=(const CurrentDevice&) = delete;
  ~CurrentDevice();

 private:
  int (*restore_)(void*) = nullptr;  // Set if the context was changed
  void* previous_ = nullptr;
};

/// Lets this thread allocate and free for a while, though a CUDA graph is being captured.
class RelaxedCapture {
 public:
  RelaxedCapture();
  RelaxedCapture(const RelaxedCapture&) = delete;
  RelaxedCapture& operator=(const RelaxedCapture&) = delete;
  ~RelaxedCapture();

 private:
  cudaStreamCaptureMode other_ = cudaStreamCaptureModeRelaxed;
};

bool is_capturing(cudaStream_t stream);

/// One `T` for each GPU, in pinned host memory that its kernels can read and write. They are never
/// destroyed: a kernel may still be running when the program ends.
template <class T>
class Pinned {
 public:
  /// The GPU must be the current one. Its `T` is made at the first use.
  static T& of(int device_index) {
    const std::scoped_lock lock(all().mutex_);
    auto& made = all().by_device_;
    if (const auto found = made.find(device_index); found != made.end()) return *found->second;
    const RelaxedCapture relaxed;
    void* memory = nullptr;
    check(cudaHostAlloc(&memory, sizeof(T), cudaHostAllocMapped | cudaHostAllocPortable));
    return *(made[device_index] = new (memory) T{});
  }

  /// The GPUs that have one.
  static std::vector<int> devices() {
    const std::scoped_lock lock(all().mutex_);
    std::vector<int> indexes;
    for (const auto& [index, own] : all().by_device_) indexes.push_back(index);
    return indexes;
  }

 private:
  static Pinned& all() {
    static auto* const instance = new Pinned;
    return *instance;
  }

  std::mutex mutex_;
  std::map<int, T*> by_device_;
};

}  // namespace hotrow::cuda
