#include "backend/cpu/bag_work.h"

namespace hotrow::cpu {

void CpuBackend::pool(std::span<const Feature> features, const BagList& bags,
                      const View& out) const {
  if (out.size() == 0) return;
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
