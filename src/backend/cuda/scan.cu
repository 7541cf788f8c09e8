// Passes over a whole input, for the checks. A probe says whether the data `fails` at a position,
// and gives the `fault` there.
#include "backend/cuda/formats.cuh"
#include "backend/cuda/report.cuh"

namespace hotrow::cuda {
namespace {

using Position = unsigned long long;  // What atomicMin takes
constexpr Position kNowhere = ~0ULL;

template <class Probe>
struct FindFirst {
  static constexpr int kEach = 4;  // Loads that a thread has on their way
  Probe probe;
  std::int64_t count;
  std::int64_t threads;
  Position* first;

  __device__ void operator()(std::int64_t thread) const {
    Position own = kNowhere;
#pragma unroll
    for (int k = kEach - 1; k >= 0; --k) {
      const std::int64_t at = thread + (k * threads);
      if (at < count && probe.fails(at)) own = at;
    }
    if (own != kNowhere) atomicMin(first, own);
  }
};

template <class Probe>
struct ReportFirst {
  Probe probe;
  const Position* first;
  Reporter report;

  __device__ void operator()(std::int64_t /*thread*/) const {
    if (*first != kNowhere) report(probe.fault(static_cast<std::int64_t>(*first)));
  }
};

/// Records the first fault, and returns where the device keeps its position.
template <class Probe>
const Position* screen(const CudaBackend& device, const Subject& subject, std::int64_t count,
                       const Probe& probe) {
  if (count == 0) return nullptr;
  auto* first = device.scratch<Position>(1);
  device.fill_bytes(first, 0xFF, sizeof(Position));
  const std::int64_t threads = (count + FindFirst<Probe>::kEach - 1) / FindFirst<Probe>::kEach;
  for_each(device, threads, FindFirst<Probe>{probe, count, threads, first});
  for_each(device, 1, ReportFirst<Probe>{probe, first, {device, subject}});
  device.settle();
  return first;
}

struct IdProbe {
  const std::int64_t* ids;
  IdLimit limit;

  __device__ bool fails(std::int64_t at) const { return !is_below(ids[at], limit.size); }
  __device__ Fault fault(std::int64_t at) const { return {Fault::Kind::kId, at, ids[at], limit}; }
};

struct BagIdProbe {
  BagList bags;
  List<IdLimit> limits;  ///< Of each feature

  /// `limits.size` for an id in no bag.
  __device__ std::int64_t feature_of(std::int64_t at) const {
    return partition_point(
        0, limits.size, [&](std::int64_t f) { return bags.offsets[(f + 1) * bags.batch] <= at; });
  }
  __device__ bool fails(std::int64_t at) const {
    const std::int64_t feature = feature_of(at);
    return feature < limits.size && !is_below(bags.ids[at], limits[feature].size);
  }
  __device__ Fault fault(std::int64_t at) const {
    return {Fault::Kind::kId, at, bags.ids[at], limits[feature_of(at)]};
  }
};

/// One position past the offsets stands for the rule on the last.
struct OffsetProbe {
  const std::int64_t* offsets;
  std::int64_t count;
  std::int64_t id_count;

  __device__ bool fails(std::int64_t at) const {
    if (at == 0) return offsets[0] != 0;
    return at < count ? offsets[at] < offsets[at - 1] : offsets[at - 1] != id_count;
  }
  __device__ Fault fault(std::int64_t at) const {
    if (at == 0) return {Fault::Kind::kFirstOffset, 0, offsets[0]};
    if (at < count) return {Fault::Kind::kFallingOffset, at, offsets[at], {offsets[at - 1]}};
    return {Fault::Kind::kLastOffset, at - 1, offsets[at - 1], {id_count}};
  }
};

/// After a bad offset no id can be trusted to its bag, or to its table: every bag is emptied.
struct KeepGoodOffsets {
  const std::int64_t* offsets;
  const Position* first_bad;
  std::int64_t* out;

  __device__ void operator()(std::int64_t at) const {
    out[at] = *first_bad == kNowhere ? offsets[at] : 0;
  }
};

template <class T>
struct MagnitudeProbe {
  const T* values;
  Sum<T> limit;

  __device__ bool fails(std::int64_t at) const {
    const Sum<T> value = widen(values[at]);
    return !(value <= limit && value >= -limit);
  }
  __device__ Fault fault(std::int64_t at) const {
    return {Fault::Kind::kMagnitude, at, 0, {}, widen(values[at]), limit};
  }
};

}  // namespace

void CudaBackend::check_ids(const Subject& subject, Ids ids, IdLimit limit) const {
  screen(*this, subject, std::ssize(ids), IdProbe{ids.data(), limit});
}

const std::int64_t* CudaBackend::check_offsets(const Subject& subject, Ids offsets,
                                               std::int64_t id_count) const {
  const std::int64_t count = std::ssize(offsets);
  const Position* first_bad =
      screen(*this, subject, count + 1, OffsetProbe{offsets.data(), count, id_count});
  auto* kept = scratch<std::int64_t>(count);
  for_each(*this, count, KeepGoodOffsets{offsets.data(), first_bad, kept});
  return kept;
}

void CudaBackend::check_bag_ids(const Subject& subject, std::span<const Feature> features,
                                const BagList& bags, bool several_tables) const {
  std::vector<IdLimit> limits;
  for (const Feature& feature : features) {
    limits.push_back({feature.table->dim(0), -1, several_tables ? feature.number : -1});
  }
  screen(*this, subject, bags.id_count, BagIdProbe{bags, {*this, limits}});
}

double CudaBackend::check_magnitudes(const Subject& subject, const ConstView& values,
                                     double limit) const {
  visit_float(values.dtype(), [&](auto stored) {
    using T = decltype(stored);
    const auto own =
        static_cast<Sum<T>>(std::min<double>(limit, std::numeric_limits<Sum<T>>::max()));
    screen(*this, subject, values.size(), MagnitudeProbe<T>{values.as<T>(), own});
  });
  return limit;
}

}  // namespace hotrow::cuda
