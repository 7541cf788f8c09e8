// Passes over a whole input, for the checks.
#include <atomic>
#include <cmath>
#include <vector>

#include "backend/cpu/backend.h"
#include "runtime/parallel.h"

namespace hotrow::cpu {

std::optional<std::int64_t> CpuBackend::find_id_outside(Ids ids, std::int64_t limit) const {
  const auto kernel = kernels().all_below;
  std::atomic<bool> valid{true};
  parallel_for(std::ssize(ids), kGrainBytes / 4, [&](std::int64_t begin, std::int64_t end) {
    if (!kernel(ids.data() + begin, end - begin, limit)) valid = false;
  });
  if (valid) return std::nullopt;
  const auto bad =
      std::ranges::find_if(ids, [&](std::int64_t id) { return id < 0 || id >= limit; });
  if (bad == ids.end()) return std::nullopt;
  return bad - ids.begin();
}

std::optional<std::int64_t> CpuBackend::find_fall(Ids offsets) const {
  if (kernels().never_falls(offsets.data(), std::ssize(offsets))) return std::nullopt;
  const auto fall = std::ranges::is_sorted_until(offsets);
  if (fall == offsets.end()) return std::nullopt;
  return fall - offsets.begin();
}

double CpuBackend::largest_magnitude(const ConstView& values) const {
  const auto kernel = kernels().largest_magnitude;
  const std::int64_t bytes = size_of(values.dtype());
  const int workers = worker_count(values.size(), 2 * kGrainBytes / bytes);
  std::vector<double> largest(workers);
  const auto raise = [](double& bound, double value) {
    if (value > bound || std::isnan(value)) bound = value;
  };
  parallel_ranges(values.size(), workers, [&](std::int64_t begin, std::int64_t end, int worker) {
    raise(largest[worker], kernel(values.data() + (begin * bytes), values.dtype(), end - begin));
  });
  for (const double value : largest) raise(largest[0], value);
  return largest[0];
}

std::optional<std::int64_t> CpuBackend::find_not_finite(const ConstView& values) const {
  const std::int64_t bytes = size_of(values.dtype());
  const auto finite = [&](std::int64_t begin, std::int64_t end) {
    return std::isfinite(
        kernels().largest_magnitude(values.data() + (begin * bytes), values.dtype(), end - begin));
  };
  std::int64_t begin = 0;
  std::int64_t end = values.size();
  if (finite(begin, end)) return std::nullopt;
  while (end - begin > 1) {
    const std::int64_t middle = begin + ((end - begin) / 2);
    (finite(begin, middle) ? begin : end) = middle;
  }
  return begin;
}

std::int64_t CpuBackend::positions_without(Ids ids, std::int64_t skip,
                                           std::int64_t* positions) const {
  std::int64_t count = 0;
  for (std::int64_t i = 0; i < std::ssize(ids); ++i) {
    positions[count] = i;
    count += static_cast<int>(ids[i] != skip);
  }
  return count;
}

}  // namespace hotrow::cpu
