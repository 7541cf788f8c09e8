// The one place where threads start.
#pragma once

#include <algorithm>
#include <cstdint>

#include "runtime/interrupt.h"

namespace hotrow {

namespace detail {
void run_tasks(std::int64_t count, void (*run)(const void* body, std::int64_t task, int worker),
               const void* body, int workers);
}

/// How many threads a job deserves, if one thread should have at least `grain` of its `count`
/// items. 1 inside another parallel job.
int worker_count(std::int64_t count, std::int64_t grain);

/// While it lasts, the calling thread's jobs take no more than so many threads.
class ThreadLimit {
 public:
  explicit ThreadLimit(int threads);
  ThreadLimit(const ThreadLimit&) = delete;
  ThreadLimit& operator=(const ThreadLimit&) = delete;
  ~ThreadLimit();

 private:
  int previous_;
};

/// Calls `body(task, worker)` for each task in `[0, count)`. No two running calls have the same
/// `worker`, which is below `workers`, so it can index scratch memory. An exception is passed on.
template <class Body>
void parallel_tasks(std::int64_t count, int workers, const Body& body) {
  if (workers <= 1 || count <= 1) {
    for (std::int64_t task = 0; task < count; ++task) {
      if (task > 0) check_interrupt();
      body(task, 0);
    }
    return;
  }
  const auto run = [](const void* erased, std::int64_t task, int worker) {
    (*static_cast<const Body*>(erased))(task, worker);
  };
  detail::run_tasks(count, run, &body, workers);
}

/// Calls `body(begin, end, worker)` on ranges that cover `[0, count)`. Where the cuts fall depends
/// on `workers`, so results must not.
template <class Body>
void parallel_ranges(std::int64_t count, int workers, const Body& body) {
  if (count <= 0) return;
  // Several ranges a thread even out skewed work and a core that is busy elsewhere.
  const std::int64_t ranges = workers <= 1 ? 1 : std::min(count, std::int64_t{8} * workers);
  constexpr std::int64_t kLongestRange = 1 << 20;  // An interrupt is noticed between ranges
  const std::int64_t step = std::min((count + ranges - 1) / ranges, kLongestRange);
  parallel_tasks((count + step - 1) / step, workers, [&](std::int64_t range, int worker) {
    body(range * step, std::min(count, (range + 1) * step), worker);
  });
}

/// Calls `body(begin, end)` on ranges that cover `[0, count)`; see `worker_count` for `grain`.
template <class Body>
void parallel_for(std::int64_t count, std::int64_t grain, const Body& body) {
  parallel_ranges(count, worker_count(count, grain),
                  [&](std::int64_t begin, std::int64_t end, int) { body(begin, end); });
}

}  // namespace hotrow
