// Stands in for the CUDA back end in a build without it.
#include "backend/cuda/devices.h"
#include "hotrow/cuda.h"
#include "hotrow/error.h"

namespace hotrow {

std::unique_ptr<const Backend> cuda::open(const Context& context) {
  throw ValueError("the device is cuda:" + std::to_string(context.device_index) +
                   ", but hotrow was built without CUDA");
}

void cuda::raise_recorded(const Context& /*context*/) {}

void cuda::run_now(const Context& context, const std::function<void(const Backend&)>& body) {
  body(*open(context));
}

bool cuda::any_has_fault() { return false; }

int cuda::current_device() { return 0; }

int cuda_device_count() { return 0; }

void check_cuda_devices() {}

}  // namespace hotrow
