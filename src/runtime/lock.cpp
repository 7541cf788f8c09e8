#include "runtime/lock.h"

#include <pthread.h>

#include <condition_variable>
#include <memory>
#include <mutex>
#include <utility>

namespace hotrow {
namespace {

/// Guards the few words of every `Lock`, so that a fork has one mutex to take.
struct Monitor {
  std::mutex mutex;
  std::condition_variable changed;
  std::int64_t forks = 0;
  int writing = 0;
  int forking = 0;
};

/// Never destroyed, since threads may outlive static objects.
Monitor& monitor() {
  static auto* const only = new Monitor;
  return *only;
}

void before_fork() {
  Monitor& all = monitor();
  std::unique_lock held(all.mutex);
  ++all.forking;
  all.changed.wait(held, [&] { return all.writing == 0; });
  held.release();
}

void in_parent() {
  Monitor& all = monitor();
  --all.forking;
  all.mutex.unlock();
  all.changed.notify_all();
}

void in_child() {
  const std::int64_t forks = monitor().forks;
  std::construct_at(&monitor())->forks = forks + 1;  // Its waiters are threads of the parent
}

[[maybe_unused]] const int kForkHandlers = pthread_atfork(before_fork, in_parent, in_child);

thread_local int writing_depth = 0;

}  // namespace

Lock::State& Lock::state_since_fork() {
  if (state_.forks != monitor().forks) state_ = {.forks = monitor().forks};
  return state_;
}

Lock::Read::Read(Lock& lock) : Guard(lock) {
  std::unique_lock held(monitor().mutex);
  State& state = lock.state_since_fork();
  forks_ = state.forks;
  if (!state.is_written) {
    ++state.readers;
    return;
  }
  ++state.waiting_readers;
  monitor().changed.wait(held, [&, before = state.writes] { return state.writes != before; });
}

Lock::Read::~Read() {
  const std::scoped_lock held(monitor().mutex);
  State& state = lock_.state_since_fork();
  if (forks_ == state.forks && --state.readers == 0 && state.is_written) {
    monitor().changed.notify_all();
  }
}

Lock::Turn::Turn(Lock& lock) : Guard(lock) {
  std::unique_lock held(monitor().mutex);
  State& state = lock.state_since_fork();
  forks_ = state.forks;
  if (state.holder != std::this_thread::get_id()) {
    const std::int64_t ticket = state.next_ticket++;
    monitor().changed.wait(held, [&] { return state.served_ticket == ticket; });
    state.holder = std::this_thread::get_id();
  }
  ++state.depth;
}

Lock::Turn::~Turn() {
  const std::scoped_lock held(monitor().mutex);
  State& state = lock_.state_since_fork();
  if (forks_ != state.forks || --state.depth > 0) return;
  state.holder = {};
  if (++state.served_ticket != state.next_ticket) monitor().changed.notify_all();
}

Lock::Write::Write(Lock& lock) : Turn(lock) {
  std::unique_lock held(monitor().mutex);
  lock.state_.is_written = true;
  monitor().changed.wait(held, [&] { return lock.state_.readers == 0; });
}

Lock::Write::~Write() {
  const std::scoped_lock held(monitor().mutex);
  State& state = lock_.state_since_fork();
  if (forks_ != state.forks) return;
  state.is_written = false;
  ++state.writes;
  state.readers = std::exchange(state.waiting_readers, 0);
  if (state.readers > 0) monitor().changed.notify_all();
}

Writing::Writing() {
  if (writing_depth++ > 0) return;
  std::unique_lock held(monitor().mutex);
  monitor().changed.wait(held, [] { return monitor().forking == 0; });
  ++monitor().writing;
}

Writing::~Writing() {
  if (--writing_depth > 0) return;
  const std::scoped_lock held(monitor().mutex);
  if (--monitor().writing == 0 && monitor().forking > 0) monitor().changed.notify_all();
}

}  // namespace hotrow
