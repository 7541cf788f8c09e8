// Devices, memory and streams.
#include "backend/cuda/backend.h"

#include "backend/cuda/devices.h"
#include "backend/cuda/mailbox.h"
#include "hotrow/cuda.h"
#include "hotrow/error.h"

namespace hotrow {
namespace cuda {
namespace {

constexpr std::string_view kEarlier = " (in an earlier call on the GPU, which skipped it)";

struct Census {
  int count = 0;
  cudaError_t status = cudaGetDeviceCount(&count);
};

/// The runtime starts here, and not when the library is loaded.
const Census& census() {
  static const Census found;
  return found;
}

}  // namespace

CudaBackend::CudaBackend(const Context& context)
    : context_(context), current_(context.device_index) {}

CudaBackend::~CudaBackend() {
  if (std::uncaught_exceptions() > exceptions_) return;
  try {
    checks_.run();
  } catch (...) {  // NOLINT(bugprone-empty-catch): a GPU that takes no launch fails the next call
  }
}

cudaStream_t CudaBackend::stream() const {
  uploads_.flush();
  return static_cast<cudaStream_t>(context_.stream);
}

Memory CudaBackend::allocate(std::int64_t bytes) const { return {Memory(), arena_.take(bytes)}; }

Memory CudaBackend::allocate_lasting(std::int64_t bytes) const {
  if (bytes == 0) return nullptr;
  void* data = nullptr;
  check(cudaMalloc(&data, bytes));
  return {static_cast<std::byte*>(data), [index = context_.device_index](void* owned) {
            try {
              const RelaxedCapture relaxed;
              const CurrentDevice current(index);
              check(cudaFree(owned));
            } catch (...) {  // NOLINT(bugprone-empty-catch): at exit, CUDA may have gone first
            }
          }};
}

void CudaBackend::transfer(void* to, const void* from, std::int64_t bytes) const {
  if (bytes == 0) return;
  check(cudaMemcpyAsync(to, from, bytes, cudaMemcpyDefault, stream()));
  check(cudaStreamSynchronize(stream()));
}

void CudaBackend::wait() const { check(cudaDeviceSynchronize()); }

void CudaBackend::zero(const View& out) const {
  if (out.size() == 0) return;
  check(cudaMemsetAsync(out.data(), 0, out.size() * size_of(out.dtype()), stream()));
}

void CudaBackend::settle() const { raise_fault(context_.device_index, stream(), {}); }

std::unique_ptr<const Backend> open(const Context& context) {
  const int count = cuda_device_count();
  if (context.device_index >= 0 && context.device_index < count) {
    return std::make_unique<CudaBackend>(context);
  }
  const std::string asked = "the device is cuda:" + std::to_string(context.device_index);
  if (count > 0) throw ValueError(asked + ", but CUDA finds only " + std::to_string(count));
  throw ValueError(asked + ", but CUDA finds no GPU: " + cudaGetErrorString(census().status));
}

void raise_recorded(const Context& context) {
  auto* stream = static_cast<cudaStream_t>(context.stream);
  if (!has_fault(context.device_index) || is_capturing(stream)) return;
  raise_fault(context.device_index, stream, kEarlier);
}

void run_now(const Context& context, const std::function<void(const Backend&)>& body) {
  const CurrentDevice current(context.device_index);
  const RelaxedCapture relaxed;
  auto* stream = static_cast<cudaStream_t>(context.stream);
  if (is_capturing(stream)) stream = cudaStreamPerThread;
  body(CudaBackend({context.device, context.device_index, stream}));
  check(cudaStreamSynchronize(stream));
}

bool any_has_fault() { return std::ranges::any_of(devices_with_mailboxes(), has_fault); }

int current_device() {
  int index = 0;
  if (cuda_device_count() > 0) check(cudaGetDevice(&index));
  return index;
}

}  // namespace cuda

int cuda_device_count() { return cuda::census().status == cudaSuccess ? cuda::census().count : 0; }

void check_cuda_devices() {
  for (const int index : cuda::devices_with_mailboxes()) {
    const cuda::CurrentDevice current(index);
    cuda::check(cudaDeviceSynchronize());
    cuda::raise_fault(index, nullptr, cuda::kEarlier);
  }
}

}  // namespace hotrow
