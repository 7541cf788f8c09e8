// NVIDIA GPUs. A call on one is queued on its context's stream, and returns without waiting.
// Bad ids, offsets and gradients are then skipped, and the first is thrown by a later call.
#pragma once

namespace hotrow {

/// 0 without a GPU or its driver, and in a build without CUDA.
int cuda_device_count();

/// Waits for every GPU that hotrow has used, and throws the fault that one has recorded, if any.
void check_cuda_devices();

}  // namespace hotrow
