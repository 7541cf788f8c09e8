#include <cstring>

#include "backend/cpu/backend.h"
#include "runtime/parallel.h"

namespace hotrow::cpu {

Memory CpuBackend::allocate(std::int64_t bytes) const {
  const auto buffer = std::make_shared<Buffer>(bytes);
  return {buffer, buffer->data()};
}

Memory CpuBackend::allocate_lasting(std::int64_t bytes) const { return allocate(bytes); }

void CpuBackend::transfer(void* to, const void* from, std::int64_t bytes) const {
  std::copy_n(static_cast<const std::byte*>(from), bytes, static_cast<std::byte*>(to));
}

void CpuBackend::copy(const ConstView& from, const View& to) const {
  if (from.rank() == 0) {
    std::memcpy(to.data(), from.data(), size_of(from.dtype()));
    return;
  }
  const Scratch<std::int64_t> all(from.dim(0));
  sequence(1, from.dim(0), all.data());
  gather(from, 0, Ids(all.data(), from.dim(0)), to);
}

void CpuBackend::convert(const ConstView& from, const View& to) const {
  const std::int64_t from_bytes = size_of(from.dtype());
  const std::int64_t to_bytes = size_of(to.dtype());
  const auto kernel = kernels().convert;
  parallel_for(from.size(), 2 * kGrainBytes / to_bytes, [&](std::int64_t begin, std::int64_t end) {
    kernel(from.data() + (begin * from_bytes), from.dtype(), to.data() + (begin * to_bytes),
           to.dtype(), end - begin);
  });
}

void CpuBackend::sequence(std::int64_t step, std::int64_t count, std::int64_t* out) const {
  for (std::int64_t i = 0; i < count; ++i) out[i] = i * step;
}

void CpuBackend::zero(const View& out) const {
  // An ordinary store first reads its line, which is wasted on an array that outgrows the cache.
  constexpr std::int64_t kStreamingBytes = 16 << 20;
  const std::int64_t bytes = out.size() * size_of(out.dtype());
  const bool streams = bytes >= kStreamingBytes && streaming_pays();
  parallel_for(bytes, 4 * kGrainBytes, [&](std::int64_t begin, std::int64_t end) {
    if (streams) {
      kernels().stream_zeros(out.data() + begin, end - begin);
    } else {
      std::memset(out.data() + begin, 0, end - begin);
    }
  });
}

}  // namespace hotrow::cpu
