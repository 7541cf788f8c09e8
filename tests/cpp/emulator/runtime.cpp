// The emulator's memory, streams and graphs.
#include <array>
#include <cstdlib>
#include <cstring>
#include <stdexcept>

#include "cuda_runtime_api.h"
#include "emulator.h"

namespace emulator {
namespace {

std::vector<std::function<void()>>* graph = nullptr;
int launch_count = 0;

// A GPU's context is the address of its number.
std::array devices{0, 1};
thread_local int* current_context = nullptr;
unsigned made_contexts = 0;

int get_context(void** context) {
  *context = current_context;
  return 0;
}

int set_context(void* context) {
  current_context = static_cast<int*>(context);
  return 0;
}

cudaError_t refuse_in_capture() {
  if (graph != nullptr) throw std::logic_error("a capture was broken by a wait or an allocation");

  return cudaSuccess;
}

cudaError_t allocate(void** data, std::size_t bytes) {
  if (posix_memalign(data, 256, bytes) != 0) return cudaErrorMemoryAllocation;
  std::memset(*data, 0x5A, bytes);  // So that no kernel can count on zeros
  return cudaSuccess;
}

}  // namespace

int launches() { return launch_count; }

unsigned contexts() { return made_contexts; }

void forget_contexts() {
  current_context = nullptr;
  made_contexts = 0;
}

void enqueue(std::function<void()> work, int launches) {
  launch_count += launches;
  graph != nullptr ? graph->push_back(std::move(work)) : work();
}

std::function<void()> capture(const std::function<void()>& body) {
  std::vector<std::function<void()>> steps;
  graph = &steps;
  try {
    body();
  } catch (...) {
    graph = nullptr;
    throw;
  }
  graph = nullptr;
  return [steps] {
    for (const auto& step : steps) step();
  };
}

}  // namespace emulator

const char* cudaGetErrorString(cudaError_t /*status*/) { return "an emulated error"; }
cudaError_t cudaGetLastError() { return cudaSuccess; }
cudaError_t cudaThreadExchangeStreamCaptureMode(cudaStreamCaptureMode* /*mode*/) {
  return cudaSuccess;
}
cudaError_t cudaStreamSynchronize(cudaStream_t /*stream*/) { return cudaDeviceSynchronize(); }
cudaError_t cudaDeviceSynchronize() { return emulator::refuse_in_capture(); }

cudaError_t cudaGetDeviceCount(int* count) {
  *count = emulator::devices.size();
  return cudaSuccess;
}

cudaError_t cudaGetDevice(int* index) {
  *index = emulator::current_context != nullptr ? *emulator::current_context : 0;
  return cudaSuccess;
}

cudaError_t cudaSetDevice(int index) {
  emulator::current_context = &emulator::devices.at(index);
  emulator::made_contexts |= 1U << index;
  return cudaSuccess;
}

cudaError_t cudaGetDriverEntryPoint(const char* name, void** function, unsigned /*flags*/) {
  *function = std::strcmp(name, "cuCtxGetCurrent") == 0
                  ? reinterpret_cast<void*>(emulator::get_context)
                  : reinterpret_cast<void*>(emulator::set_context);
  return cudaSuccess;
}

cudaError_t cudaStreamIsCapturing(cudaStream_t /*stream*/, cudaStreamCaptureStatus* status) {
  *status =
      emulator::graph != nullptr ? cudaStreamCaptureStatusActive : cudaStreamCaptureStatusNone;
  return cudaSuccess;
}

cudaError_t cudaHostAlloc(void** data, std::size_t bytes, unsigned /*flags*/) {
  return emulator::allocate(data, bytes);
}

cudaError_t cudaMalloc(void** data, std::size_t bytes) {
  emulator::refuse_in_capture();
  return emulator::allocate(data, bytes);
}

cudaError_t cudaFree(void* data) {
  if (emulator::current_context == nullptr) cudaSetDevice(0);
  std::free(data);
  return cudaSuccess;
}

cudaError_t cudaMallocAsync(void** data, std::size_t bytes, cudaStream_t /*stream*/) {
  return cudaMalloc(data, bytes);
}

cudaError_t cudaFreeAsync(void* data, cudaStream_t /*stream*/) { return cudaFree(data); }

cudaError_t cudaMemsetAsync(void* to, int value, std::size_t bytes, cudaStream_t /*stream*/) {
  emulator::enqueue([=] { std::memset(to, value, bytes); });
  return cudaSuccess;
}

cudaError_t cudaMemcpyAsync(void* to, const void* from, std::size_t bytes, cudaMemcpyKind /*kind*/,
                            cudaStream_t /*stream*/) {
  emulator::enqueue([=] { std::memcpy(to, from, bytes); });
  return cudaSuccess;
}
