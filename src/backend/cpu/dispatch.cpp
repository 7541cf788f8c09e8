#include "backend/cpu/backend.h"
#include "runtime/isa.h"

namespace hotrow::cpu {

namespace baseline {
extern const Kernels kKernels;
}
namespace avx2 {
extern const Kernels kKernels;
}
namespace avx512 {
extern const Kernels kKernels;
}

const Kernels& kernels() {
  [[maybe_unused]] const Isa isa = chosen_isa();
#ifdef __x86_64__
  if (isa == Isa::kAvx512) return avx512::kKernels;
  if (isa == Isa::kAvx2) return avx2::kKernels;
#endif
  return baseline::kKernels;
}

}  // namespace hotrow::cpu
