#include "backend/cpu/bag_work.h"

namespace hotrow::cpu {
namespace {

/// Whether pooling only copies rows of one size: each bag holds one id, as with most categories.
bool only_copies(std::span<const Feature> features, const BagList& bags, const View& out) {
  const auto is_plain = [&](const Feature& feature) {
    return feature.table->dtype() == out.dtype() && feature.table->is_contiguous(1) &&
           feature.width == features.front().width;
  };
  return bags.weights == nullptr && std::ranges::all_of(features, is_plain) &&
         hold_one_each(bags.offsets, 0, bags.batch * std::ssize(features));
}

/// Sample by sample, so that the output is written in order. A tile of samples is one gather, of
/// rows by their distance from a row of zeros, which stands for the padding.
void copy_rows(std::span<const Feature> features, const BagList& bags, const View& out) {
  constexpr std::int64_t kRowsForATile = 2048;
  const auto kernel = kernels().gather;
  const std::int64_t count = std::ssize(features);
  const std::int64_t row_bytes = features.front().width * size_of(out.dtype());
  const Buffer zeros(row_bytes);
  std::fill_n(zeros.data(), row_bytes, std::byte{0});
  const int workers = worker_count(bags.id_count, row_grain(row_bytes));
  const Gather plan{.stride = 1,
                    .row_bytes = row_bytes,
                    .stream = is_streamed(bags.id_count * row_bytes, workers),
                    .is_large = true};
  const std::int64_t tile = std::min(bags.batch, (kRowsForATile / count) + 1);
  const std::int64_t pitch = round_up(tile * count, 16);
  const Scratch<std::int64_t> all_distances(pitch * workers);
  parallel_ranges(bags.batch, workers, [&](std::int64_t first, std::int64_t end, int worker) {
    std::int64_t* distances = all_distances.data() + (worker * pitch);
    for (; first < end; first += tile) {
      const std::int64_t samples = std::min(tile, end - first);
      for (std::int64_t f = 0; f < count; ++f) {
        const std::int64_t* ids = bags.ids + (f * bags.batch) + first;
        const std::int64_t stride = stride_of(*features[f].table, 0);
        const std::int64_t skip = features[f].skip;
        const std::int64_t start = reinterpret_cast<std::intptr_t>(features[f].table->data()) -
                                   reinterpret_cast<std::intptr_t>(zeros.data());
        for (std::int64_t i = 0; i < samples; ++i) {
          distances[(i * count) + f] = ids[i] == skip ? 0 : start + (ids[i] * stride);
        }
      }
      kernel(plan, zeros.data(), distances, samples * count,
             out.data() + (first * count * row_bytes));
    }
  });
}

}  // namespace

void CpuBackend::pool(std::span<const Feature> features, const BagList& bags,
                      const View& out) const {
  if (out.size() == 0) return;
  if (only_copies(features, bags, out)) return copy_rows(features, bags, out);
  const auto kernel = kernels().pool_bags;
  const std::int64_t element = size_of(out.dtype());
  BagWork(*this, features, bags).for_each_range([&](auto f, auto& feature, auto first, auto last) {
    kernel(feature, first, last,
           {out.data() + (features[f].column * element), out.dtype(), out.dim(1) * element});
  });
}

void CpuBackend::dot_bags(std::span<const Feature> features, const BagList& bags,
                          const ConstView& grad, const View& out) const {
  const auto kernel = kernels().dot_bags;
  const std::int64_t element = size_of(grad.dtype());
  BagWork(*this, features, bags).for_each_range([&](auto f, auto& feature, auto first, auto last) {
    kernel(feature, first, last, grad.data() + (features[f].column * element),
           grad.dim(1) * element, out.data());
  });
}

}  // namespace hotrow::cpu
