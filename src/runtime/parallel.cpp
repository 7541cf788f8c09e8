#include "runtime/parallel.h"

#include <omp.h>
#include <pthread.h>

#include <atomic>
#include <cstdlib>
#include <exception>
#include <fstream>
#include <mutex>
#include <string>
#include <utility>

#include "hotrow/context.h"
#include "hotrow/error.h"

namespace hotrow {
namespace {

constexpr int kMaxThreads = 1024;

std::atomic<int> requested_threads{0};  // 0 until the first use or request
std::atomic<bool> forked{false};
thread_local int thread_limit = kMaxThreads;

// OpenMP's workers do not survive a fork, and a child that waits for them hangs.
[[maybe_unused]] const int kForkHandler = pthread_atfork(nullptr, nullptr, [] { forked = true; });

/// A container's share of the CPUs (cgroup 2, then 1), which its affinity does not show.
std::int64_t cpu_quota() {
  std::int64_t quota = 0;
  std::int64_t period = 0;
  if (!(std::ifstream("/sys/fs/cgroup/cpu.max") >> quota >> period)) {
    std::ifstream("/sys/fs/cgroup/cpu/cpu.cfs_quota_us") >> quota;
    std::ifstream("/sys/fs/cgroup/cpu/cpu.cfs_period_us") >> period;
  }
  return quota > 0 && period > 0 ? (quota + period - 1) / period : kMaxThreads;
}

int default_threads() {
  const char* text = std::getenv("OMP_NUM_THREADS");  // NOLINT(concurrency-mt-unsafe)
  std::int64_t count = text == nullptr ? 0 : std::strtol(text, nullptr, 10);
  if (count <= 0) count = std::min<std::int64_t>(omp_get_num_procs(), cpu_quota());
  return static_cast<int>(std::min<std::int64_t>(count, kMaxThreads));
}

}  // namespace

void set_num_threads(std::int64_t count) {
  if (count < 1 || count > kMaxThreads) {
    throw ValueError("set_num_threads: count is " + std::to_string(count) +
                     ", but must be from 1 to " + std::to_string(kMaxThreads));
  }
  requested_threads = static_cast<int>(count);
}

int get_num_threads() {
  if (forked) return 1;
  int unset = 0;
  if (requested_threads == 0) requested_threads.compare_exchange_strong(unset, default_threads());
  return requested_threads;
}

ThreadLimit::ThreadLimit(int threads)
    : previous_(std::exchange(thread_limit, std::max(threads, 1))) {}

ThreadLimit::~ThreadLimit() { thread_limit = previous_; }

int worker_count(std::int64_t count, std::int64_t grain) {
  const std::int64_t deserved = count / std::max<std::int64_t>(grain, 1);
  if (deserved < 2 || omp_in_parallel() != 0) return 1;
  return static_cast<int>(
      std::min<std::int64_t>(deserved, std::min(get_num_threads(), thread_limit)));
}

void detail::run_tasks(std::int64_t count, void (*run)(const void*, std::int64_t, int),
                       const void* body, int workers) {
  std::mutex failing;
  std::exception_ptr failure;
  std::int64_t failed_task = count;
  // Each thread starts on the task of its own number, so that jobs with one task a thread find
  // their data in the cache where the job before them left it.
  std::atomic<std::int64_t> handed_out{0};
  // Relaxed, as tasks share nothing through it: an order would hide their races from a sanitizer.
  const auto take = [&] { return handed_out.fetch_add(1, std::memory_order_relaxed); };
#pragma omp parallel num_threads(workers)
  {
    const int worker = omp_get_thread_num();
    const int team = omp_get_num_threads();
    for (std::int64_t task = worker; task < count; task = team + take()) {
      try {
        run(body, task, worker);
      } catch (...) {
        // The earliest task's, so that the error does not depend on timing.
        const std::scoped_lock lock(failing);
        if (task < failed_task) {
          failed_task = task;
          failure = std::current_exception();
        }
      }
    }
  }
  if (failure) std::rethrow_exception(failure);
}

}  // namespace hotrow
