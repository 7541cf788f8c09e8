// Runs a block's threads in turn, each until it ends or must wait for others. Blocks and threads
// go from last to first, so that a kernel that counts on their order fails.
#include <ucontext.h>

#include <algorithm>
#include <array>
#include <cstdio>
#include <cstdlib>

#include "cuda_runtime.h"

namespace emulator {
namespace {

constexpr int kMostThreads = 256;
constexpr int kWarp = 32;
constexpr std::size_t kStackBytes = 128 << 10;

/// Where a coroutine stopped. A switch by `swapcontext` would cost a system call.
using Place = std::array<void*, 5>;

[[gnu::noinline]] void go_to(Place& place) { __builtin_longjmp(place.data(), 1); }

[[gnu::noinline]] void switch_to(Place& next, Place& here) {
  if (__builtin_setjmp(here.data()) == 0) go_to(next);
  asm volatile("" ::: "memory");  // Others have run in between
}

struct Thread {
  Place* stopped = nullptr;  // While it waits
  std::uint64_t meetings = 0;
  std::array<std::uint64_t, 2> brought{};  // By the parity of the meeting
};

struct Block {
  const std::function<void()>* kernel = nullptr;
  int size = 0;
  int unstarted = 0;
  std::uint64_t progress = 0;
  std::array<Thread, kMostThreads> threads{};
};

Block block;
Place scheduler;
std::array<Place, kMostThreads> idle_workers;

/// Runs threads one after another, so those that never wait share a stack, and cost no switch.
void work(int worker) {
  while (true) {
    switch_to(scheduler, idle_workers[worker]);
    while (block.unstarted > 0) {
      threadIdx.x = --block.unstarted;
      (*block.kernel)();
      ++block.progress;
    }
  }
}

[[gnu::noinline]] void start_worker(int worker) {
  static std::vector<std::byte> stacks(kMostThreads * kStackBytes);
  ucontext_t start{};
  getcontext(&start);
  start.uc_stack.ss_sp = stacks.data() + (worker * kStackBytes);
  start.uc_stack.ss_size = kStackBytes;
  makecontext(&start, reinterpret_cast<void (*)()>(work), 1, worker);
  if (__builtin_setjmp(scheduler.data()) == 0) setcontext(&start);
}

void run_block() {
  static int started = 0;
  for (int worker = 0; block.unstarted > 0; ++worker) {
    if (worker == started) start_worker(started++);
    switch_to(idle_workers[worker], scheduler);
  }
  for (bool waiting = true; waiting;) {
    const std::uint64_t before = block.progress;
    waiting = false;
    for (int t = block.size - 1; t >= 0; --t) {
      if (block.threads[t].stopped == nullptr) continue;
      waiting = true;
      threadIdx.x = t;
      switch_to(*block.threads[t].stopped, scheduler);
    }
    if (waiting && block.progress == before) {
      std::fputs("The threads of a block wait for one that will never come.\n", stderr);
      std::abort();
    }
  }
}

/// Waits for the `count` threads from `first` on. Returns the parity of the meeting.
int meet(int first, int count, std::uint64_t value) {
  Thread& own = block.threads[threadIdx.x];
  own.brought[++own.meetings % 2] = value;
  ++block.progress;
  for (int other = first; other < first + count; ++other) {
    while (block.threads[other].meetings < own.meetings) {
      Place here;
      own.stopped = &here;
      switch_to(scheduler, here);
      own.stopped = nullptr;
    }
  }
  return static_cast<int>(own.meetings % 2);
}

}  // namespace

void run_grid(const cudaLaunchConfig_t& config, const std::function<void()>& kernel) {
  gridDim = config.gridDim;
  const auto size = static_cast<int>(config.blockDim.x);
  for (blockIdx.x = gridDim.x; blockIdx.x-- > 0;) {
    block = {.kernel = &kernel, .size = size, .unstarted = size};
    run_block();
  }
}

std::uint64_t meet_lanes(unsigned mask, std::uint64_t value, int distance) {
  const auto own = static_cast<int>(threadIdx.x);
  const auto is_named = [&](int thread) { return (mask >> (thread % kWarp) & 1) != 0; };
  if (!is_named(own) || !is_named(own ^ distance)) std::abort();
  const int parity =
      meet((own / kWarp * kWarp) + std::countr_zero(mask), std::popcount(mask), value);
  return block.threads[own ^ distance].brought[parity];
}

bool meet_block(bool value) {
  const int parity = meet(0, block.size, value ? 1 : 0);
  return std::any_of(block.threads.begin(), block.threads.begin() + block.size,
                     [&](const Thread& thread) { return thread.brought[parity] != 0; });
}

}  // namespace emulator
