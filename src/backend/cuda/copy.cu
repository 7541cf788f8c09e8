#include "backend/cuda/formats.cuh"

namespace hotrow::cuda {
namespace {

struct PutWords {
  static constexpr std::int64_t kMost = 448;  // A kernel's arguments hold 4 KB
  std::uint64_t* to;
  std::uint64_t words[kMost];

  __device__ void operator()(std::int64_t i) const { to[i] = words[i]; }
};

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

void* CudaBackend::upload(const void* from, std::int64_t bytes) const {
  auto* to = scratch<std::uint64_t>((bytes + 7) / 8);
  for (std::int64_t done = 0; done < bytes; done += 8 * PutWords::kMost) {
    const std::int64_t size = std::min(bytes - done, 8 * PutWords::kMost);
    PutWords put{to + (done / 8), {}};
    std::memcpy(put.words, static_cast<const std::byte*>(from) + done, size);
    for_each(*this, (size + 7) / 8, put);
  }
  return to;
}

void CudaBackend::copy(const ConstView& from, const View& to) const {
  if (to.size() == 0) return;
  const ConstView rows = from.rank() > 0 ? from : ConstView(from.data(), from.dtype(), {1});
  auto* all = scratch<std::int64_t>(rows.dim(0));
  sequence(1, rows.dim(0), all);
  gather(rows, 0, Ids(all, rows.dim(0)), {to.data(), to.dtype(), rows.shape()});
}

void CudaBackend::convert(const ConstView& from, const View& to) const {
  for_each(*this, from.size(),
           Convert{from.data(), from.dtype(), size_of(from.dtype()), to.data(), to.dtype()});
}

void CudaBackend::sequence(std::int64_t step, std::int64_t count, std::int64_t* out) const {
  for_each(*this, count, Sequence{step, out});
}

}  // namespace hotrow::cuda
