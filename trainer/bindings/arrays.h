// What the two halves of the trainer's bindings share.
#pragma once

#include <vector>

#include "numpy.h"
#include "trainer/features/stored.h"

namespace hotrow::bindings {

/// Views of a mapping of NumPy arrays.
struct StoredArrays {
  explicit StoredArrays(nb::handle arrays);

  std::vector<nb::object> held;
  trainer::Stored views;
};

nb::dict to_dict(const trainer::State& state);

/// `part.save(state, use)`, as a dictionary of NumPy arrays.
template <class Part>
nb::dict arrays_of(const Part& part, trainer::Use use) {
  trainer::State state;
  without_gil([&] { part.save(state, use); });
  return to_dict(state);
}

void bind_trainer_model(nb::module_& module);

}  // namespace hotrow::bindings
