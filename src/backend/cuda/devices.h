// The way into the CUDA back end. A build without CUDA has absent.cpp behind it.
#pragma once

#include "backend/backend.h"

namespace hotrow::cuda {

/// Throws ValueError if there is no such GPU.
std::unique_ptr<const Backend> open(const Context& context);

/// Throws the fault that the GPU has recorded, if any. Without one, it does not wait.
void raise_recorded(const Context& context);

}  // namespace hotrow::cuda
