#include "backend/cuda/formats.cuh"

namespace hotrow::cuda {
namespace {

struct Convert {
  const std::byte* from;
  DType from_type;
  std::int64_t from_bytes;
  std::byte* to;
  DType to_type;

  __device__ void operator()(std::int64_t i) const {
    if (from_type == DType::kInt32) {
      reinterpret_cast<std::int64_t*>(to)[i] = reinterpret_cast<const std::int32_t*>(from)[i];
      return;
    }
    const double value = read_float(from + (i * from_bytes), from_type);
    if (to_type == DType::kFloat32) {
      reinterpret_cast<float*>(to)[i] = static_cast<float>(value);
    } else {
      reinterpret_cast<double*>(to)[i] = value;
    }
  }
};

struct Sequence {
  std::int64_t step;
  std::int64_t* out;

  __device__ void operator()(std::int64_t i) const { out[i] = i * step; }
};

}  // namespace

void CudaBackend::convert(const ConstView& from, const View& to) const {
  for_each(*this, from.size(),
           Convert{from.data(), from.dtype(), size_of(from.dtype()), to.data(), to.dtype()});
}

void CudaBackend::sequence(std::int64_t step, std::int64_t count, std::int64_t* out) const {
  for_each(*this, count, Sequence{step, out});
}

}  // namespace hotrow::cuda
