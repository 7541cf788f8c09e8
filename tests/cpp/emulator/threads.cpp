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

struct Span {
  int first = 0;
  int count = 0;

  bool operator==(const Span&) const = default;
};

struct Thread {
  Place* stopped = nullptr;  // While it waits
  Span meeting;              // The threads that it waits for, until the last of them comes
  int distance = 0;
  std::uint64_t brought = 0;
  std::uint64_t received = 0;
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
      if (block.threads[t].meeting.count > 0) continue;
      threadIdx.x = t;
      switch_to(*block.threads[t].stopped, scheduler);
    }
    if (waiting && block.progress == before) {
      std::fputs("The threads of a block wait for one that will never come.\n", stderr);
      std::abort();
    }
  }
}

/// Waits for the threads of `span`. The last to come hands out what each asked for.
std::uint64_t meet(Span span, std::uint64_t value, int distance) {
  Thread* const threads = block.threads.data();
  Thread& own = threads[threadIdx.x];
  own = {.meeting = span, .distance = distance, .brought = value};
  ++block.progress;
  const int end = span.first + span.count;
  if (std::all_of(threads + span.first, threads + end,
                  [&](const Thread& each) { return each.meeting == span; })) {
    std::uint64_t votes = 0;
    for (int t = span.first; t < end; ++t) {
      if (threads[t].brought != 0) votes |= std::uint64_t{1} << (t % kWarp);
    }
    for (int t = span.first; t < end; ++t) {
      const int other = t ^ threads[t].distance;
      threads[t].received = other == t ? votes : threads[other].brought;
      threads[t].meeting = {};
    }
  } else {
    Place here;
    own.stopped = &here;
    switch_to(scheduler, here);
    own.stopped = nullptr;
  }
  return own.received;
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
  return meet({(own / kWarp * kWarp) + std::countr_zero(mask), std::popcount(mask)}, value,
              distance);
}

bool meet_block(bool value) { return meet({0, block.size}, value ? 1 : 0, 0) != 0; }

}  // namespace emulator
