// Letting go of Python's global lock, and taking it back.
#pragma once

#include <nanobind/nanobind.h>

#include <new>

#include "runtime/interrupt.h"
#include "runtime/memory.h"

namespace hotrow::bindings {

namespace nb = nanobind;

// When the interpreter is shutting down, Python ends a daemon thread that asks for the lock. That
// would unwind through C++, and abort the process. With these the thread sleeps until the end.

/// Releases the GIL for a scope.
class ReleasedGil {
 public:
  ReleasedGil() : state_(PyEval_SaveThread()) {}
  ReleasedGil(const ReleasedGil&) = delete;
  ReleasedGil& operator=(const ReleasedGil&) = delete;
  ~ReleasedGil();

 private:
  PyThreadState* state_;
};

/// Takes the GIL back for a scope.
class HeldGil {
 public:
  HeldGil();
  HeldGil(const HeldGil&) = delete;
  HeldGil& operator=(const HeldGil&) = delete;
  ~HeldGil() { PyGILState_Release(state_); }

 private:
  PyGILState_STATE state_;
};

/// `function()`, which may itself let go of the lock.
nb::object call_python(nb::handle function);

using WithoutGil = nb::call_guard<ReleasedGil>;

/// Runs an operator while other Python threads go on.
template <class Call>
auto without_gil(const Call& call) {
  const ReleasedGil released;
  return call();
}

void note_main_thread();
/// Takes a Ctrl-C that has come, if this is the main thread. It runs no Python code.
bool take_ctrl_c();
/// Runs the program's handler of Ctrl-C, which by default raises `KeyboardInterrupt`.
void answer_ctrl_c();

/// `without_gil`, for a call that changes nothing if it fails. It can thus stop for Ctrl-C, whose
/// handler runs when no lock is held, and start again if that raises nothing. It also starts again
/// if memory ran out while the pool kept some.
template <class Call>
auto interruptibly(const Call& call) {
  for (bool is_drained = false;;) {
    try {
      const ReleasedGil released;
      const InterruptCheck check(take_ctrl_c);
      return call();
    } catch (const Interrupted&) {
      answer_ctrl_c();
    } catch (const std::bad_alloc&) {
      if (std::exchange(is_drained, true) || !Buffer::drain_pool()) throw;
    }
  }
}

}  // namespace hotrow::bindings
