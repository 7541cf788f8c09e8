#include "backend/cpu/backend.h"
#include "runtime/parallel.h"

namespace hotrow::cpu {
namespace {

/// With many small slabs, prefetching must reach into the slabs that follow.
std::int64_t slab_ahead(const ConstView& x, int dim, std::int64_t ids) {
  constexpr std::int64_t kSmallSlab = 32 << 10;
  constexpr std::int64_t kBytesAhead = 2048;
  if (dim == 0) return 0;
  const std::int64_t row_bytes = std::max<std::int64_t>(1, std::abs(stride_of(x, dim)));
  const std::int64_t touched =
      std::min(x.dim(dim) * row_bytes, ids * std::max(row_bytes, kCacheLine));
  return touched > kSmallSlab ? 0 : stride_of(x, dim - 1) * (1 + (kBytesAhead / touched));
}

/// Calls `body(slab, first, count, at)` on runs of ids that cover all slabs; `at` is the run's
/// first row in the output.
template <class Body>
void for_each_run(std::int64_t slabs, std::int64_t ids, int workers, const Body& body) {
  parallel_ranges(slabs * ids, workers, [&](std::int64_t at, std::int64_t end, int) {
    for (std::int64_t slab = at / ids, first = at % ids; at < end; ++slab, first = 0) {
      const std::int64_t count = std::min(ids - first, end - at);
      body(slab, first, count, at);
      at += count;
    }
  });
}

}  // namespace

void CpuBackend::gather(const ConstView& x, int dim, Ids ids, const View& out) const {
  if (out.size() == 0) return;
  const auto kernel = kernels().gather;
  const std::int64_t element = size_of(x.dtype());
  const std::int64_t slabs = x.shape().slice(0, dim).size();
  const std::int64_t inner = x.shape().slice(dim + 1, x.rank()).size();
  const std::int64_t row_bytes = inner * element;
  const std::int64_t rows = slabs * std::ssize(ids);
  const int workers = worker_count(rows, row_grain(row_bytes));
  const std::int64_t stride = stride_of(x, dim);

  if (x.is_contiguous(dim + 1)) {
    const Gather plan{.stride = stride,
                      .row_bytes = row_bytes,
                      .slab_ahead = slab_ahead(x, dim, std::ssize(ids)),
                      .stream = is_streamed(rows * row_bytes, workers),
                      .is_large = is_beyond_cache(x.dim(dim), stride)};
    for_each_run(slabs, std::ssize(ids), workers, [&](auto slab, auto first, auto count, auto at) {
      kernel(plan, x.data() + offset_of(x, 0, dim, slab), ids.data() + first, count,
             out.data() + (at * row_bytes));
    });
    return;
  }

  // A row with gaps is itself a gather, of elements by their byte offsets.
  const Scratch<std::int64_t> offsets(inner);
  for (std::int64_t i = 0; i < inner; ++i) offsets[i] = offset_of(x, dim + 1, x.rank(), i);
  const Gather plan{.stride = 1, .row_bytes = element};
  for_each_run(slabs, std::ssize(ids), workers, [&](auto slab, auto first, auto count, auto at) {
    const std::byte* start = x.data() + offset_of(x, 0, dim, slab);
    for (std::int64_t i = 0; i < count; ++i) {
      kernel(plan, start + (ids[first + i] * stride), offsets.data(), inner,
             out.data() + ((at + i) * row_bytes));
    }
  });
}

}  // namespace hotrow::cpu
