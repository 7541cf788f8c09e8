#include "backend/backend.h"

#include "backend/cpu/backend.h"
#include "hotrow/error.h"

namespace hotrow {

const Backend& backend(const Context& context) {
  if (context.device != Device::kCpu) {
    throw ValueError("the context asks for a CUDA device, but hotrow was built without CUDA");
  }
  static const cpu::CpuBackend cpu_backend;
  return cpu_backend;
}

}  // namespace hotrow
