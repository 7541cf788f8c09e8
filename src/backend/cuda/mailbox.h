// How a fault that a kernel finds reaches the host.
//
// Kernels keep the first fault in the device's memory, and raise a flag in pinned memory, which the
// host reads without waiting. Only then does the host wait, and fetch the fault.
#pragma once

#include <cuda_runtime_api.h>

#include <vector>

#include "backend/fault.h"

namespace hotrow::cuda {

/// A `Subject` that points to nothing, so that it is still good when a CUDA graph is replayed.
struct Label {
  static constexpr int kMostRank = 8;

  char op[64];
  char name[16];
  int rank;  ///< 1 for an array of more dimensions, whose positions are then flat
  std::int64_t extents[kMostRank];
};

struct FaultRecord {
  Label label;
  Fault fault;
};

/// A GPU's, in pinned memory. Only its kernels write here.
struct Mailbox {
  volatile unsigned has_fault;
  FaultRecord collected;
};

/// What a kernel needs to record the faults of one check. A default one records nothing.
struct Reporter {
  Reporter() = default;
  /// The GPU must be the current one.
  Reporter(int device_index, const Subject& subject);

  Mailbox* box = nullptr;
  std::uint32_t order = 0;  ///< Of the check, among all: the fault of an earlier one wins
  int dim = -1;             ///< As in `IdLimit`
  bool names_table = false;
  Label label{};
};

bool has_fault(int device_index);

/// Waits for the stream, throws the fault that the GPU has recorded, if any, and forgets it.
void raise_fault(int device_index, cudaStream_t stream, std::string_view note);

/// The GPUs on which data has been checked.
std::vector<int> devices_with_mailboxes();

/// Queues a kernel that moves the device's fault into `box`.
void collect_fault(Mailbox& box, cudaStream_t stream);

}  // namespace hotrow::cuda
