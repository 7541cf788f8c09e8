#include <nanobind/stl/string_view.h>

#include "bindings.h"
#include "hotrow/hotrow.h"
#include "numpy.h"
#include "sharding.h"

namespace nb = nanobind;

NB_MODULE(_core, module) {
  hotrow::bindings::import_numpy();
  // nanobind already turns the other two into ValueError and IndexError.
  nb::register_exception_translator([](const std::exception_ptr& thrown, void*) {
    try {
      std::rethrow_exception(thrown);
    } catch (const hotrow::TypeError& error) {
      PyErr_SetString(PyExc_TypeError, error.what());
    }
  });

  module.def("version", hotrow::version);
  module.def("instruction_set", hotrow::instruction_set);
  module.def("get_num_threads", hotrow::get_num_threads);
  hotrow::bindings::bind_operators(module);
  hotrow::bindings::bind_bags(module);
  hotrow::bindings::bind_tables(module);
  hotrow::bindings::bind_fused(module);
  hotrow::bindings::bind_vocabulary(module);
  hotrow::bindings::bind_sharding(module);
  hotrow::bindings::bind_reading(module);
  hotrow::bindings::bind_trainer(module);
}
