// The parts of the extension module `hotrow._core`, one to a file.
#pragma once

#include <nanobind/nanobind.h>

namespace hotrow::bindings {

namespace nb = nanobind;

/// Binds a function whose positional arguments may all be None.
template <class Scope, class Returned, class... Arguments>
void define(Scope& scope, const char* name, Returned (*function)(Arguments...)) {
  scope.def(name, function,
            (static_cast<void>(std::type_identity<Arguments>{}), nb::arg().none())...);
}

void bind_operators(nb::module_& module);
void bind_bags(nb::module_& module);
void bind_tables(nb::module_& module);
void bind_disk_tables(nb::module_& module);
void bind_ngram_hasher(nb::module_& module);
void bind_layers(nb::module_& module);
void bind_step(nb::module_& module);
void bind_vocabulary(nb::module_& module);
void bind_growth(nb::module_& module);
void bind_sharding(nb::module_& module);
/// The trainer's, in trainer/bindings.
void bind_trainer(nb::module_& module);

}  // namespace hotrow::bindings
