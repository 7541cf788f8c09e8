// `hotrow._core.reading`: private to the package.
#include "reading.h"

#include <nanobind/stl/optional.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/vector.h>

#include "trainer/records.h"

namespace hotrow::bindings {

using namespace trainer;
using namespace nb::literals;

void bind_reading(nb::module_& parent) {
  nb::module_ module = parent.def_submodule("reading");
  nb::class_<Records>(module, "Records")
      .def_prop_ro("text",
                   [](const Records& r) {
                     return nb::ndarray<nb::numpy, const std::uint8_t>(r.text.data(),
                                                                       {r.text.size()});
                   })
      .def_prop_ro(
          "lines", [](const Records& r) { return to_numpy(r.lines); }, nb::rv_policy::move)
      .def_ro("fault", &Records::fault)
      .def_ro("consumed", &Records::consumed)
      .def_ro("next_line", &Records::next_line)
      .def_ro("blank_rows", &Records::blank_rows)
      .def_ro("repeated_headers", &Records::repeated_headers)
      .def_ro("trailing_separators", &Records::trailing_separators);
  module.def(
      "frame_records",
      [](const nb::bytes& text, std::int64_t first_line, bool last, char separator,
         std::int64_t cells, bool trailing_separators, const std::string& header) {
        const std::string_view view(text.c_str(), text.size());
        const nb::gil_scoped_release released;
        return frame_records(view, first_line, last,
                             {separator, cells, trailing_separators, header});
      },
      "text"_a, "first_line"_a, "last"_a, "separator"_a, "cells"_a, "trailing_separators"_a,
      "header"_a);

  nb::class_<Cells>(module, "Cells").def(nb::init<nb::handle, std::vector<bool>>());
}

}  // namespace hotrow::bindings
