// Stopping a long call that has changed nothing yet.
#pragma once

#include <cstdint>
#include <exception>

namespace hotrow {

class Interrupted : public std::exception {};

/// While it lasts, the calling thread's long loops ask `is_due` whether to stop, some 20 times a
/// second. With null they never stop.
class InterruptCheck {
 public:
  using Question = bool (*)();

  explicit InterruptCheck(Question is_due);
  InterruptCheck(const InterruptCheck&) = delete;
  InterruptCheck& operator=(const InterruptCheck&) = delete;
  ~InterruptCheck();

 private:
  Question previous_;
};

/// Throws `Interrupted` if this thread is to stop.
void check_interrupt();

/// The same, now and then, for turn `i` of a quick loop.
inline void check_interrupt_at(std::uint64_t i) {
  if (i % 16384 == 16383) check_interrupt();
}

}  // namespace hotrow
