// Passes over a whole input, for the checks.
#include <atomic>
#include <cmath>
#include <vector>

#include "backend/cpu/backend.h"
#include "runtime/parallel.h"

namespace hotrow::cpu {

namespace {

constexpr std::int64_t kIdsForAThread = kGrainBytes / 4;

/// Checks the ids from `begin` to `end`.
void check_range(const Subject& subject, const std::int64_t* ids, std::int64_t begin,
                 std::int64_t end, IdLimit limit) {
  const auto kernel = kernels().all_below;
  std::atomic<bool> valid{true};
  parallel_for(end - begin, kIdsForAThread, [&](std::int64_t first, std::int64_t last) {
    if (!kernel(ids + begin + first, last - first, limit.size)) valid = false;
  });
  for (std::int64_t at = begin; !valid && at < end; ++at) {
    if (ids[at] < 0 || ids[at] >= limit.size)
      raise(subject, {Fault::Kind::kId, at, ids[at], limit});
  }
}

double largest_magnitude(const ConstView& values) {
  const auto kernel = kernels().largest_magnitude;
  const std::int64_t bytes = size_of(values.dtype());
  const int workers = worker_count(values.size(), 2 * kGrainBytes / bytes);
  std::vector<double> largest(workers);
  const auto lift = [](double& bound, double value) {
    if (value > bound || std::isnan(value)) bound = value;
  };
  parallel_ranges(values.size(), workers, [&](std::int64_t begin, std::int64_t end, int worker) {
    lift(largest[worker], kernel(values.data() + (begin * bytes), values.dtype(), end - begin));
  });
  for (const double value : largest) lift(largest[0], value);
  return largest[0];
}

}  // namespace

std::int64_t find_above(const ConstView& values, double limit) {
  const std::int64_t bytes = size_of(values.dtype());
  const auto within = [&](std::int64_t begin, std::int64_t end) {
    const std::byte* first = values.data() + (begin * bytes);
    return kernels().largest_magnitude(first, values.dtype(), end - begin) <= limit;
  };
  std::int64_t begin = 0;
  std::int64_t end = values.size();
  if (within(begin, end)) return end;
  while (end - begin > 1) {
    const std::int64_t middle = begin + ((end - begin) / 2);
    (within(begin, middle) ? begin : end) = middle;
  }
  return begin;
}

void CpuBackend::check_ids(const Subject& subject, Ids ids, IdLimit limit) const {
  check_range(subject, ids.data(), 0, std::ssize(ids), limit);
}

void CpuBackend::check_offsets(const Subject& subject, Ids offsets, std::int64_t id_count) const {
  using enum Fault::Kind;
  if (offsets.front() != 0) raise(subject, {kFirstOffset, 0, offsets.front()});
  const bool falls = !kernels().never_falls(offsets.data(), std::ssize(offsets));
  for (std::int64_t at = 1; falls && at < std::ssize(offsets); ++at) {
    if (offsets[at] >= offsets[at - 1]) continue;
    raise(subject, {kFallingOffset, at, offsets[at], {offsets[at - 1]}});
  }
  if (offsets.back() != id_count) {
    raise(subject, {kLastOffset, std::ssize(offsets) - 1, offsets.back(), {id_count}});
  }
}

void CpuBackend::check_bag_ids(const Subject& subject, std::span<const Feature> features,
                               const BagList& bags, bool several_tables) const {
  const auto kernel = kernels().all_below;
  const auto start_of = [&](std::int64_t feature) { return bags.offsets[feature * bags.batch]; };
  std::atomic<bool> valid{true};
  parallel_for(bags.id_count, kIdsForAThread, [&](std::int64_t first, std::int64_t last) {
    for (std::int64_t f = 0; first < last; ++f) {
      const std::int64_t count = std::min(start_of(f + 1), last) - first;
      if (count <= 0) continue;
      if (!kernel(bags.ids + first, count, features[f].table->dim(0))) valid = false;
      first += count;
    }
  });
  for (std::int64_t f = 0; !valid && f < std::ssize(features); ++f) {
    const Feature& feature = features[f];
    check_range(subject, bags.ids, start_of(f), start_of(f + 1),
                {.size = feature.table->dim(0), .table = several_tables ? feature.number : -1});
  }
}

double CpuBackend::check_magnitudes(const Subject& subject, const ConstView& values,
                                    double limit) const {
  const double largest = largest_magnitude(values);
  if (largest <= limit) return largest;
  // Another thread may have changed the array since.
  const std::int64_t at = std::min(find_above(values, limit), values.size() - 1);
  Fault fault{.kind = Fault::Kind::kMagnitude, .position = at, .largest = limit};
  convert({values.data() + (at * size_of(values.dtype())), values.dtype(), {}}, {&fault.real, {}});
  raise(subject, fault);
}

std::int64_t CpuBackend::positions_without(Ids ids, std::int64_t skip, std::int64_t /*limit*/,
                                           std::int64_t* positions) const {
  std::int64_t count = 0;
  for (std::int64_t i = 0; i < std::ssize(ids); ++i) {
    positions[count] = i;
    count += static_cast<int>(ids[i] != skip);
  }
  return count;
}

}  // namespace hotrow::cpu
