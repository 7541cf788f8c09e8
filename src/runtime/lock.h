// Locks for state that threads share. They starve no one, and survive a fork.
#pragma once

#include <cstdint>
#include <thread>

#include "runtime/interrupt.h"

namespace hotrow {

/// Readers share it. Writers take turns in the order of their coming, and those who came to read
/// meanwhile go between two writers. In a forked child it starts free.
class Lock {
  class Guard {
   public:
    Guard(const Guard&) = delete;
    Guard& operator=(const Guard&) = delete;

   protected:
    explicit Guard(Lock& lock) : lock_(lock) {}
    ~Guard() = default;

    Lock& lock_;
    std::int64_t forks_ = 0;  // A guard from before a fork holds nothing in the child
  };

 public:
  /// Not for a thread that holds the lock for reading or writing already.
  struct Read : Guard {
    explicit Read(Lock& lock);
    ~Read();
  };

  /// Keeps other threads from writing, but not from reading. Its own thread may do both.
  struct Turn : Guard {
    explicit Turn(Lock& lock);
    ~Turn();
  };

  struct Write : Turn {
    explicit Write(Lock& lock);
    ~Write();
  };

 private:
  struct State {
    std::int64_t forks = 0;
    std::int64_t readers = 0;
    std::int64_t waiting_readers = 0;
    std::int64_t writes = 0;
    bool is_written = false;  ///< Or is about to be
    std::int64_t next_ticket = 0;
    std::int64_t served_ticket = 0;
    std::thread::id holder = {};  ///< Of the turn
    int depth = 0;
  };

  State& state_since_fork();

  State state_;
};

/// A change that must be made whole: a fork waits for it to end, and no interrupt stops it. It may
/// nest, but must take no `Lock`, and must not wait for Python's.
class Writing {
 public:
  Writing();
  Writing(const Writing&) = delete;
  Writing& operator=(const Writing&) = delete;
  ~Writing();

 private:
  InterruptCheck never_{nullptr};
};

}  // namespace hotrow
