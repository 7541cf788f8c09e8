// Preloaded by regions.py: counts GCC's OpenMP regions and the threads that start.
#include <dlfcn.h>
#include <pthread.h>

#include <atomic>
#include <ctime>

namespace {

double regions = 0;
double seconds_in_regions = 0;
std::atomic<int> thread_starts;

double own_seconds() {
  timespec now{};
  clock_gettime(CLOCK_THREAD_CPUTIME_ID, &now);
  return static_cast<double>(now.tv_sec) + (1e-9 * static_cast<double>(now.tv_nsec));
}

template <class Function>
Function* original(Function& /*replacement*/, const char* library, const char* name) {
  return reinterpret_cast<Function*>(dlsym(dlopen(library, RTLD_LAZY), name));
}

}  // namespace

// NOLINTBEGIN(readability-*): the names are others'
extern "C" void GOMP_parallel(void (*body)(void*), void* data, unsigned threads, unsigned flags) {
  static auto* const run = original(GOMP_parallel, "libgomp.so.1", "GOMP_parallel");
  const double start = own_seconds();
  run(body, data, threads, flags);
  seconds_in_regions += own_seconds() - start;
  ++regions;
}

extern "C" int pthread_create(pthread_t* thread, const pthread_attr_t* attributes,
                              void* (*body)(void*), void* data) noexcept {
  static auto* const create = original(pthread_create, "libpthread.so.0", "pthread_create");
  ++thread_starts;
  return create(thread, attributes, body, data);
}
// NOLINTEND(readability-*)

/// The regions so far, the calling thread's seconds outside them, and the threads started.
extern "C" void read_counts(double* counts) {
  counts[0] = regions;
  counts[1] = own_seconds() - seconds_in_regions;
  counts[2] = thread_starts;
}
