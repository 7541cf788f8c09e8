// Lists that the host writes for a call's kernels, such as the description of each table.
#pragma once

#include <cuda_runtime_api.h>

#include "backend/cuda/scratch.h"

namespace hotrow::cuda {

/// Copies host memory into scratch without waiting. All that is added between two launches goes
/// over together, so a step takes no more launches for more tables.
class Uploads {
 public:
  Uploads(const Context& context, Arena& arena) : context_(context), arena_(arena) {}

  /// Where the bytes will be after `flush`.
  std::byte* add(std::span<const std::byte> bytes);
  void flush();

 private:
  const Context& context_;
  Arena& arena_;
  std::byte* target_ = nullptr;
  std::vector<std::byte> waiting_;
};

}  // namespace hotrow::cuda
