// How a kernel records a fault.
#pragma once

#include "backend/cuda/launch.cuh"
#include "backend/cuda/mailbox.h"

namespace hotrow::cuda {

/// The first fault on a GPU: that of the earliest check, at the lowest position. Threads settle
/// this in the device's memory, since a gradient of NaNs has millions of faults.
struct FirstFault {
  using Rank = unsigned long long;  // What atomicMin takes
  static constexpr Rank kNone = ~Rank{0};
  static constexpr int kPositionBits = 36;

  __device__ Rank current() const { return *static_cast<const volatile Rank*>(&rank); }

  template <class Body>
  __device__ void locked(const Body& body) {
    while (atomicCAS(&lock, 0U, 1U) != 0) {
    }
    __threadfence();
    body();
    __threadfence_system();
    atomicExch(&lock, 0U);
  }

  Rank rank = kNone;
  unsigned lock = 0;
  FaultRecord record{};
};

// One for each GPU, since all kernels are compiled as one unit.
static __device__ FirstFault first_fault;

/// `after` puts the fault behind another at the same position.
__device__ inline void report(const Reporter& reporter, const Fault& fault, bool after = false) {
  using Rank = FirstFault::Rank;
  constexpr Rank kLastPosition = (Rank{1} << FirstFault::kPositionBits) - 2;
  const auto position = static_cast<Rank>(fault.position) + (after ? 1 : 0);
  const Rank rank = (Rank{reporter.order} << FirstFault::kPositionBits) |
                    (position < kLastPosition ? position : kLastPosition);
  if (reporter.box == nullptr || first_fault.current() <= rank) return;
  if (atomicMin(&first_fault.rank, rank) <= rank) return;
  first_fault.locked([&] {
    if (first_fault.current() != rank) return;
    // In a loop, which spares the working kernels' registers.
    const auto* from = reinterpret_cast<const std::byte*>(&reporter.label);
    auto* to = reinterpret_cast<std::byte*>(&first_fault.record.label);
#pragma unroll 1
    for (std::size_t at = 0; at < sizeof(Label); ++at) to[at] = from[at];
    first_fault.record.fault = fault;
    reporter.box->has_fault = 1;
  });
}

/// Records the first of `ids[begin]` to `ids[end - 1]` that is outside the table.
__device__ inline void report_ids(const Reporter& reporter, const std::int64_t* ids,
                                  std::int64_t begin, std::int64_t end, std::int64_t height,
                                  std::int64_t table = -1) {
  while (begin < end && is_below(ids[begin], height)) ++begin;
  if (begin >= end) return;
  const IdLimit limit{height, reporter.dim, reporter.names_table ? table : -1};
  report(reporter, {Fault::Kind::kId, begin, ids[begin], limit});
}

}  // namespace hotrow::cuda
