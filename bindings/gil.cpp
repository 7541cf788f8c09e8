#include "gil.h"

#include <unistd.h>

#include <csignal>

namespace hotrow::bindings {
namespace {

unsigned long main_thread = 0;

/// Never returns if Python ends the thread during the call.
template <class Function, class... Arguments>
[[gnu::noinline]] auto or_sleep(Function function, Arguments... arguments) {
  struct Guard {  // NOLINT(*-special-member-functions)
    bool is_ending = true;
    ~Guard() {
      while (is_ending) pause();  // NOLINT(bugprone-infinite-loop)
    }
  } guard;
  const auto result = function(arguments...);
  guard.is_ending = false;
  return result;
}

}  // namespace

ReleasedGil::~ReleasedGil() {
  or_sleep([this] { return PyEval_RestoreThread(state_), 0; });
}

HeldGil::HeldGil() : state_(or_sleep(PyGILState_Ensure)) {}

nb::object call_python(nb::handle function) {
  nb::object result = nb::steal(or_sleep(PyObject_CallNoArgs, function.ptr()));
  if (!result.is_valid()) throw nb::python_error();
  return result;
}

void note_main_thread() {
  main_thread = nb::cast<unsigned long>(
      nb::module_::import_("threading").attr("main_thread")().attr("ident"));
}

bool take_ctrl_c() {
  if (PyThread_get_thread_ident() != main_thread) return false;
  const HeldGil held;
  return PyOS_InterruptOccurred() != 0;
}

void answer_ctrl_c() {
  const nb::object handler = nb::module_::import_("signal").attr("getsignal")(SIGINT);
  if (PyCallable_Check(handler.ptr()) != 0) {
    handler(SIGINT, nb::module_::import_("inspect").attr("currentframe")());
  }
}

}  // namespace hotrow::bindings
