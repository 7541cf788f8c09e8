// What the reader's bindings share with the trainer's.
#pragma once

#include <nanobind/ndarray.h>

#include <span>
#include <utility>
#include <vector>

#include "array.h"
#include "bindings.h"
#include "trainer/text_batch.h"

namespace hotrow::bindings {

using WithoutGil = nb::call_guard<nb::gil_scoped_release>;

template <class T>
using Vector = nb::ndarray<const T, nb::ndim<1>, nb::c_contig, nb::device::cpu>;

template <class T>
std::span<const T> to_span(const Vector<T>& array) {
  return {array.data(), array.size()};
}

template <class T>
nb::object to_numpy(std::vector<T> values) {
  const std::span<T> items(values);
  const nb::object owner = owner_of(std::move(values));
  return nb::ndarray<nb::numpy, T>(items.data(), {items.size()}, owner).cast();
}

// The capsules own the exported batch, and release it when they go.
struct Cells {
  Cells(nb::handle source, std::vector<bool> decimal_commas)
      : capsules(source.attr("__arrow_c_array__")()),
        batch(trainer::view_batch(open<trainer::ArrowSchema>(0, "arrow_schema"),
                                  open<trainer::ArrowArray>(1, "arrow_array"),
                                  std::move(decimal_commas))) {}

  template <class T>
  const T& open(int index, const char* name) const {
    const void* pointer = PyCapsule_GetPointer(capsules[index].ptr(), name);
    if (pointer == nullptr) throw nb::python_error();
    return *static_cast<const T*>(pointer);
  }

  nb::object capsules;
  trainer::TextBatch batch;
};

}  // namespace hotrow::bindings
