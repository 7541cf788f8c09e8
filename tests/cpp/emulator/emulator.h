// What tests can ask of the emulated GPU.
#pragma once

#include <functional>
#include <vector>

namespace emulator {

/// Records the work that `body` queues, without doing it, as the capture of a CUDA graph does.
/// Returns a function that does it. Waiting or allocating in `body` throws.
std::function<void()> capture(const std::function<void()>& body);

/// Does the work now, or records it.
void enqueue(std::function<void()> work);

}  // namespace emulator
