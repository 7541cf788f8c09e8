// The way into the CUDA back end. A build without CUDA has absent.cpp behind it.
#pragma once

#include <functional>

#include "backend/backend.h"

namespace hotrow::cuda {

/// Throws ValueError if there is no such GPU.
std::unique_ptr<const Backend> open(const Context& context);

/// Throws the fault that the GPU, which is the current one, has recorded. Without one, and while a
/// graph is being captured, it does nothing.
void raise_recorded(const Context& context);

/// Waits for the work that `body` queues, so that any stream may follow it. If the context's stream
/// is being captured, that work takes another. It may need no scratch.
void run_now(const Context& context, const std::function<void(const Backend&)>& body);

/// Whether some GPU has recorded a fault so far. It does not wait.
bool any_has_fault();

/// The thread's current GPU, as torch and CuPy set it.
int current_device();

}  // namespace hotrow::cuda
