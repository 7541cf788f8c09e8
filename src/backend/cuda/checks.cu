#include "backend/cuda/checks.h"

#include <algorithm>
#include <limits>
#include <utility>

#include "backend/cuda/formats.cuh"
#include "backend/cuda/report.cuh"

namespace hotrow::cuda {
namespace {

struct CheckIds {
  const std::int64_t* ids;
  std::int64_t height;
  Reporter reporter;

  __device__ void operator()(std::int64_t at) const {
    report_ids(reporter, ids, at, at + 1, height);
  }
};

struct FeatureLimit {
  std::int64_t height;
  std::int64_t table;
};

struct CheckBagIds {
  BagList bags;
  List<FeatureLimit> features;
  Reporter reporter;

  __device__ void operator()(std::int64_t at) const {
    const std::int64_t f = partition_point(0, features.size - 1, [&](std::int64_t each) {
      return bags.offsets[(each + 1) * bags.batch] <= at;
    });
    report_ids(reporter, bags.ids, at, at + 1, features[f].height, features[f].table);
  }
};

/// A block checks each part. One position past the offsets stands for the rule on the last.
struct CheckOffsets {
  static constexpr int kEach = 16;
  static constexpr int kPart = kEach * kBlockThreads;
  const std::int64_t* offsets;
  std::int64_t count;
  std::int64_t id_count;
  int* is_bad;  ///< Starts at 0, if there are several parts
  Reporter reporter;

  __device__ void operator()(std::int64_t part) const {
    std::int64_t first_bad = -1;
#pragma unroll
    for (int k = kEach - 1; k >= 0; --k) {
      const std::int64_t at = (part * kPart) + (k * kBlockThreads) + threadIdx.x;
      if (fails(at < count ? at : count)) first_bad = at < count ? at : count;
    }
    const int any = __syncthreads_or(static_cast<int>(first_bad >= 0));
    if (threadIdx.x == 0 && (any != 0 || count < kPart)) *is_bad = any;
    if (first_bad >= 0) report(reporter, fault(first_bad), first_bad == count);
  }

  /// Without a branch before the loads, so that all of a thread's are on their way together.
  __device__ bool fails(std::int64_t at) const {
    const std::int64_t before = offsets[at > 0 ? at - 1 : 0];
    const std::int64_t own = offsets[at < count ? at : count - 1];
    return own < before || (at == 0 && own != 0) || (at == count && own != id_count);
  }

  __device__ Fault fault(std::int64_t at) const {
    if (at == 0) return {Fault::Kind::kFirstOffset, 0, offsets[0]};
    if (at < count) return {Fault::Kind::kFallingOffset, at, offsets[at], {offsets[at - 1]}};
    return {Fault::Kind::kLastOffset, at - 1, offsets[at - 1], {id_count}};
  }
};

struct CheckMagnitudes {
  static constexpr std::int64_t kMostThreads = 1 << 18;

  CheckMagnitudes(const CudaBackend& device, std::span<const MagnitudeCheck> all, bool if_faulty)
      : checks(device, all), only_if_faulty(if_faulty) {
    for (const MagnitudeCheck& each : all) threads = std::clamp(each.count, threads, kMostThreads);
  }

  __device__ void operator()(std::int64_t thread) const {
    if (only_if_faulty && first_fault.rank == FirstFault::kNone) return;
    for (std::int64_t n = 0; n < checks.size; ++n) {
      const MagnitudeCheck& own = checks[n];
      const std::int64_t at =
          with_float(own.dtype, [&](auto stored) { return find<decltype(stored)>(own, thread); });
      if (at >= own.count) continue;
      const double value = with_float(own.dtype, [&](auto stored) -> double {
        return widen(reinterpret_cast<const decltype(stored)*>(own.values)[at]);
      });
      report(own.reporter, {Fault::Kind::kMagnitude, at, 0, {}, value, own.limit});
    }
  }

  /// The first value of the thread's share that is too large, or else `count`.
  template <class T>
  __device__ std::int64_t find(const MagnitudeCheck& own, std::int64_t thread) const {
    const auto limit = static_cast<Sum<T>>(own.limit);
    std::int64_t first = own.count;
#pragma unroll 4
    for (std::int64_t at = thread; at < own.count; at += threads) {
      const Sum<T> value = widen(reinterpret_cast<const T*>(own.values)[at]);
      if (!(value <= limit && value >= -limit) && at < first) first = at;
    }
    return first;
  }

  List<MagnitudeCheck> checks;
  bool only_if_faulty;
  std::int64_t threads = 0;
};

struct CollectFault {
  Mailbox* box;

  __device__ void operator()(std::int64_t /*thread*/) const {
    first_fault.locked([&] {
      box->collected = first_fault.record;
      box->has_fault = 0;
      atomicExch(&first_fault.rank, FirstFault::kNone);
    });
  }
};

}  // namespace

void collect_fault(Mailbox& box, cudaStream_t stream) {
  launch(stream, 1, thread_kernel<CollectFault>, CollectFault{&box}, std::int64_t{1});
}

void PendingChecks::add_ids(const std::int64_t* ids, std::int64_t limit, const Reporter& reporter,
                            std::function<void()> run) {
  ids_.push_back({ids, limit, reporter, std::move(run)});
  settle_if_strict();
}

void PendingChecks::add_offsets(Ids offsets, std::int64_t id_count, const Reporter& reporter) {
  offsets_.push_back({offsets, id_count, reporter});
  settle_if_strict();
}

void PendingChecks::add_magnitudes(const MagnitudeCheck& check) {
  magnitudes_.push_back(check);
  settle_if_strict();
}

Reporter PendingChecks::adopt_ids(const std::int64_t* ids, std::optional<std::int64_t> limit) {
  const auto found = std::ranges::find_if(ids_, [&](const IdCheck& each) {
    return each.ids == ids && each.limit == limit.value_or(each.limit);
  });
  if (found == ids_.end()) return {};
  const Reporter reporter = found->reporter;
  ids_.erase(found);
  return reporter;
}

const int* PendingChecks::screen_offsets(Ids offsets, std::int64_t id_count) {
  const auto found = std::ranges::find_if(offsets_, [&](const OffsetCheck& each) {
    return each.offsets.data() == offsets.data() && each.offsets.size() == offsets.size() &&
           each.id_count == id_count;
  });
  return found == offsets_.end() ? nullptr : screen(*found);
}

const int* PendingChecks::screen(OffsetCheck& check) {
  if (check.is_bad != nullptr) return check.is_bad;
  const std::int64_t count = std::ssize(check.offsets);
  const std::int64_t parts = (count / CheckOffsets::kPart) + 1;
  const int good = 0;
  int* is_bad = parts == 1 ? device_.scratch<int>(1) : device_.upload(std::span(&good, 1));
  for_each_block(device_, parts,
                 CheckOffsets{check.offsets.data(), count, check.id_count, is_bad, check.reporter});
  return check.is_bad = is_bad;
}

std::function<void()> PendingChecks::adopt_magnitudes() {
  return
      [&device = device_, body = CheckMagnitudes(device_, std::exchange(magnitudes_, {}), true)] {
        for_each(device, body.threads, body);
      };
}

void PendingChecks::run() {
  for (OffsetCheck& each : offsets_) screen(each);
  for (const IdCheck& each : std::exchange(ids_, {})) each.run();
  if (magnitudes_.empty()) return;
  const CheckMagnitudes body(device_, std::exchange(magnitudes_, {}), false);
  for_each(device_, body.threads, body);
}

void PendingChecks::settle_if_strict() {
  if (!device_.context().strict) return;
  run();
  device_.settle();
}

void CudaBackend::check_ids(const Subject& subject, Ids ids, IdLimit limit) const {
  if (ids.empty()) return;
  CheckIds body{ids.data(), limit.size, reporter(subject)};
  body.reporter.dim = limit.dim;
  checks_.add_ids(ids.data(), limit.size, body.reporter,
                  [this, body, count = std::ssize(ids)] { for_each(*this, count, body); });
}

void CudaBackend::check_offsets(const Subject& subject, Ids offsets, std::int64_t id_count) const {
  checks_.add_offsets(offsets, id_count, reporter(subject));
}

void CudaBackend::check_bag_ids(const Subject& subject, std::span<const Feature> features,
                                const BagList& bags, bool several_tables) const {
  if (bags.id_count == 0) return;
  std::vector<FeatureLimit> limits;
  for (const Feature& feature : features) limits.push_back({feature.table->dim(0), feature.number});
  Reporter own = reporter(subject);
  own.names_table = several_tables;
  checks_.add_ids(bags.ids, 0, own, [this, bags, own, limits = std::move(limits)] {
    for_each(*this, bags.id_count, CheckBagIds{bags, {*this, limits}, own});
  });
}

double CudaBackend::check_magnitudes(const Subject& subject, const ConstView& values,
                                     double limit) const {
  const double own = values.dtype() == DType::kFloat64
                         ? limit
                         : std::min<double>(limit, std::numeric_limits<float>::max());
  if (values.size() > 0) {
    checks_.add_magnitudes({values.data(), values.dtype(), values.size(), own, reporter(subject)});
  }
  return limit;
}

}  // namespace hotrow::cuda
