// What the two halves of the trainer's bindings share.
#pragma once

#include <nanobind/ndarray.h>

#include <map>
#include <string>

#include "bindings.h"
#include "trainer/state.h"

namespace hotrow::bindings {

using StoredArrays = std::map<std::string, nb::ndarray<nb::ro, nb::c_contig, nb::device::cpu>>;

/// What no model holds is left out, and so is reported as absent if it is needed.
trainer::Stored borrow(const StoredArrays& arrays);
nb::dict to_dict(const trainer::State& state);

/// `part.save(state, use)`, as a dictionary of NumPy arrays.
template <class Part>
nb::dict arrays_of(const Part& part, trainer::Use use) {
  trainer::State state;
  {
    const nb::gil_scoped_release released;
    part.save(state, use);
  }
  return to_dict(state);
}

void bind_trainer_model(nb::module_& module);

}  // namespace hotrow::bindings
