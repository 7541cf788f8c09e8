#include "backend/cpu/backend.h"
#include "runtime/parallel.h"

namespace hotrow::cpu {

void CpuBackend::quantize(const ConstView& table, int bits, const View& out) const {
  const Kernels& kernel = kernels();
  const std::int64_t width = table.dim(1);
  const std::int64_t row_bytes = width * size_of(table.dtype());
  parallel_for(table.dim(0), row_grain(row_bytes), [&](std::int64_t begin, std::int64_t end) {
    const Scratch<float> values(width);
    for (std::int64_t row = begin; row < end; ++row) {
      kernel.convert(table.data() + (row * row_bytes), table.dtype(),
                     reinterpret_cast<std::byte*>(values.data()), DType::kFloat32, width);
      kernel.pack_row(values.data(), width, bits, out.data() + (row * out.dim(1)));
    }
  });
}

}  // namespace hotrow::cpu
