#include "runtime/interrupt.h"

#include <chrono>
#include <utility>

namespace hotrow {
namespace {

using Time = std::chrono::steady_clock::time_point;

thread_local InterruptCheck::Question question = nullptr;
thread_local Time next_time;  // Unset until the first check, so that a short call asks nothing

}  // namespace

InterruptCheck::InterruptCheck(Question is_due) : previous_(std::exchange(question, is_due)) {
  if (is_due != nullptr) next_time = {};
}

InterruptCheck::~InterruptCheck() { question = previous_; }

void check_interrupt() {
  if (question == nullptr) return;
  const Time now = std::chrono::steady_clock::now();
  if (now < next_time) return;
  const bool is_first = std::exchange(next_time, now + std::chrono::milliseconds(50)) == Time{};
  if (!is_first && question()) throw Interrupted();
}

}  // namespace hotrow
