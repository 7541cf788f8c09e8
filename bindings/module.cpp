#include <nanobind/stl/string_view.h>

#include <system_error>

#include "backend/cuda/devices.h"
#include "bindings.h"
#include "call_device.h"
#include "hotrow/hotrow.h"
#include "numpy.h"

namespace nb = nanobind;

NB_MODULE(_core, module) {
  hotrow::bindings::import_numpy();
  hotrow::bindings::note_main_thread();
  // A user's program may well keep our objects to its end, as torch does with its optimisers.
  nb::set_leak_warnings(false);
  // nanobind already turns the other two into ValueError and IndexError.
  nb::register_exception_translator([](const std::exception_ptr& thrown, void*) {
    try {
      std::rethrow_exception(thrown);
    } catch (const hotrow::TypeError& error) {
      PyErr_SetString(PyExc_TypeError, error.what());
    } catch (const std::filesystem::filesystem_error& error) {
      errno = error.code().value();
      PyErr_SetFromErrnoWithFilename(PyExc_OSError, error.path1().c_str());
    } catch (const std::system_error& error) {
      PyErr_SetString(PyExc_OSError, error.what());
    }
  });

  module.def("version", hotrow::version);
  module.def("instruction_set", hotrow::instruction_set);
  module.def("get_num_threads", hotrow::get_num_threads);
  module.def("cuda_device_count", hotrow::cuda_device_count);
  module.def("check_cuda_devices", hotrow::check_cuda_devices, hotrow::bindings::WithoutGil());
  module.def("cuda_has_fault", hotrow::cuda::any_has_fault);
  module.def("current_cuda_device", hotrow::cuda::current_device);
  module.def("set_strict", hotrow::bindings::set_strict);
  hotrow::bindings::bind_operators(module);
  hotrow::bindings::bind_bags(module);
  hotrow::bindings::bind_tables(module);
  hotrow::bindings::bind_disk_tables(module);
  hotrow::bindings::bind_ngram_hasher(module);
  hotrow::bindings::bind_layers(module);
  hotrow::bindings::bind_step(module);
  hotrow::bindings::bind_vocabulary(module);
  hotrow::bindings::bind_growth(module);
  hotrow::bindings::bind_sharding(module);
  hotrow::bindings::bind_trainer(module);
}
