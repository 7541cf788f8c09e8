// How a kernel records a fault.
#pragma once

#include "backend/cuda/launch.cuh"
#include "backend/cuda/mailbox.h"

namespace hotrow::cuda {

struct Reporter {
  Reporter(const CudaBackend& device, const Subject& subject)
      : box(mailbox_of(device.context().device_index)), label(label_of(subject)) {}

  __device__ void operator()(const Fault& fault) const {
    const unsigned turn = box->taken;
    if (atomicCAS(&box->claimed, turn, turn + 1) != turn) return;
    box->label = label;
    box->fault = fault;
    __threadfence_system();
    box->posted = turn + 1;
  }

  Mailbox* box;
  Label label;
};

}  // namespace hotrow::cuda
