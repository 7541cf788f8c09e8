#include "backend/cuda/api.h"

#include <stdexcept>
#include <string>

namespace hotrow::cuda {
namespace {

/// The runtime hands out the driver's functions, so hotrow need not link to the driver.
template <class Function>
Function* driver_function(const char* name) {
  void* address = nullptr;
#if CUDART_VERSION >= 12050
  check(cudaGetDriverEntryPointByVersion(name, &address, 12000, cudaEnableDefault));
#else
  check(cudaGetDriverEntryPoint(name, &address, cudaEnableDefault));
#endif
  return reinterpret_cast<Function*>(address);
}

struct Driver {
  int (*get_context)(void**) = driver_function<int(void**)>("cuCtxGetCurrent");
  int (*set_context)(void*) = driver_function<int(void*)>("cuCtxSetCurrent");
};

const Driver& driver() {
  static const Driver functions;
  return functions;
}

}  // namespace

void check(cudaError_t status) {
  if (status == cudaSuccess) return;
  static_cast<void>(cudaGetLastError());  // Or CUB would report it again
  if (status == cudaErrorMemoryAllocation) throw std::bad_alloc();
  throw std::runtime_error(std::string("hotrow: CUDA failed: ") + cudaGetErrorString(status));
}

CurrentDevice::CurrentDevice(int index) {
  void* context = nullptr;
  static_cast<void>(driver().get_context(&context));
  int current = -1;
  if (context != nullptr) check(cudaGetDevice(&current));
  if (current == index) return;
  check(cudaSetDevice(index));
  restore_ = driver().set_context;
  previous_ = context;
}

CurrentDevice::~CurrentDevice() {
  if (restore_ != nullptr) static_cast<void>(restore_(previous_));
}

RelaxedCapture::RelaxedCapture() {
  static_cast<void>(cudaThreadExchangeStreamCaptureMode(&other_));
}

RelaxedCapture::~RelaxedCapture() {
  static_cast<void>(cudaThreadExchangeStreamCaptureMode(&other_));
}

bool is_capturing(cudaStream_t stream) {
  cudaStreamCaptureStatus status = cudaStreamCaptureStatusNone;
  check(cudaStreamIsCapturing(stream, &status));
  return status != cudaStreamCaptureStatusNone;
}

}  // namespace hotrow::cuda
