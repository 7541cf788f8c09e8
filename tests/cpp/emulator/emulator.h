// What tests can ask of the emulated GPU.
#pragma once

#include <functional>
#include <vector>

namespace emulator {

/// Records the work that `body` queues, without doing it, as the capture of a CUDA graph does.
/// Returns a function that does it. Waiting or allocating in `body` throws.
std::function<void()> capture(const std::function<void()>& body);

/// Does the work now, or records it. On a real GPU it would be so many launches.
void enqueue(std::function<void()> work, int launches = 1);

/// The kernels, memsets and copies so far.
int launches();

/// The GPUs on which a context was made: bit `n` stands for `cuda:n`.
unsigned contexts();

/// Starts afresh, with no context on any GPU.
void forget_contexts();

}  // namespace emulator
