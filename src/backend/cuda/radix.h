// A stable sort. It has a file of its own, since it is slow to compile.
#pragma once

#include "backend/cuda/backend.h"

namespace hotrow::cuda {

/// Keys, each with its place before the sort.
struct Keyed {
  /// In scratch, to be filled. Throws ValueError if the positions would not fit.
  Keyed(const CudaBackend& device, std::int64_t size);

  /// No key is above `largest`, so only its bits are sorted.
  void sort(const CudaBackend& device, std::uint64_t largest);

  std::int64_t count;
  std::uint64_t* keys;
  std::uint32_t* positions;
};

}  // namespace hotrow::cuda
