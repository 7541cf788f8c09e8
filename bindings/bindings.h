// The parts of the extension module `hotrow._core`, one to a file.
#pragma once

#include <nanobind/nanobind.h>

namespace hotrow::bindings {

namespace nb = nanobind;

void bind_operators(nb::module_& module);

}  // namespace hotrow::bindings
