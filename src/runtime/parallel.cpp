#include "runtime/parallel.h"

#ifdef _OPENMP
#include <omp.h>
#endif
#include <pthread.h>

#include <atomic>
#include <cstdlib>
#include <exception>
#include <mutex>
#include <string>
#include <utility>

#include "hotrow/context.h"
#include "hotrow/error.h"
#include "runtime/cpu_quota.h"

namespace hotrow {
namespace {

constexpr int kMaxThreads = 1024;

#ifdef _OPENMP
constexpr bool kHasOpenMp = true;
#else
constexpr bool kHasOpenMp = false;
int omp_get_num_procs() { return 1; }
int omp_get_max_threads() { return 1; }
int omp_get_num_threads() { return 1; }
int omp_get_thread_num() { return 0; }
int omp_in_parallel() { return 0; }
#endif

std::atomic<int> requested_threads{0};  // 0 until the first use or request
// OpenMP's own limit, which threadpoolctl and torch set, holds if it is below this. One that was in
// force at a request is overruled by that.
std::atomic<int> overruled_limit{kMaxThreads};
std::atomic<bool> forked{false};
thread_local int thread_limit = kMaxThreads;

// OpenMP's workers do not survive a fork, and a child that waits for them hangs.
[[maybe_unused]] const int kForkHandler = pthread_atfork(nullptr, nullptr, [] { forked = true; });

/// `OMP_NUM_THREADS`, or 0.
int named_threads() {
  const char* text = std::getenv("OMP_NUM_THREADS");  // NOLINT(concurrency-mt-unsafe)
  const std::int64_t count = text == nullptr ? 0 : std::strtol(text, nullptr, 10);
  return static_cast<int>(std::clamp<std::int64_t>(count, 0, kMaxThreads));
}

int default_threads() {
  if (const int count = named_threads()) return count;
  const std::int64_t cpus = std::min(omp_get_num_procs(), kMaxThreads);
  return static_cast<int>(std::min(cpus, cpu_quota().value_or(cpus)));
}

/// The threads of every region. OpenMP ends its surplus threads when a team shrinks, so a job that
/// needs fewer leaves the rest idle.
int team_size() {
  if (omp_in_parallel() != 0) return 1;
  const int most = std::min(get_num_threads(), thread_limit);
  const int openmp = omp_get_max_threads();
  return openmp < overruled_limit ? std::min(most, openmp) : most;
}

}  // namespace

void set_num_threads(std::int64_t count) {
  if (count < 1 || count > kMaxThreads) {
    throw ValueError("set_num_threads: count is " + std::to_string(count) +
                     ", but must be from 1 to " + std::to_string(kMaxThreads));
  }
  requested_threads = static_cast<int>(count);
  const int named = named_threads();
  overruled_limit = std::min(omp_get_max_threads(), named > 0 ? named : omp_get_num_procs());
}

int get_num_threads() {
  if (!kHasOpenMp || forked) return 1;
  int unset = 0;
  if (requested_threads == 0) requested_threads.compare_exchange_strong(unset, default_threads());
  return requested_threads;
}

ThreadLimit::ThreadLimit(int threads)
    : previous_(std::exchange(thread_limit, std::max(threads, 1))) {}

ThreadLimit::~ThreadLimit() { thread_limit = previous_; }

int worker_count(std::int64_t count, std::int64_t grain) {
  const std::int64_t deserved = count / std::max<std::int64_t>(grain, 1);
  return deserved < 2 ? 1 : static_cast<int>(std::min<std::int64_t>(deserved, team_size()));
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
#ifdef _OPENMP
#pragma omp parallel num_threads(team_size())
#endif
  {
    const int worker = omp_get_thread_num();
    const int busy = std::min(workers, omp_get_num_threads());
    for (std::int64_t task = worker; worker < busy && task < count; task = busy + take()) {
      try {
        if (worker == 0) check_interrupt();
        run(body, task, worker);
      } catch (...) {
        handed_out.store(count, std::memory_order_relaxed);  // All earlier tasks have begun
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
