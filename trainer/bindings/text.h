// What the reader's bindings share with the trainer's.
#pragma once

#include <nanobind/ndarray.h>

#include <span>
#include <utility>
#include <vector>

#include "numpy.h"
#include "trainer/text/text_batch.h"

namespace hotrow::bindings {

template <class T>
using Vector = nb::ndarray<const T, nb::ndim<1>, nb::c_contig, nb::device::cpu>;

template <class T>
std::span<const T> to_span(const Vector<T>& array) {
  return {array.data(), array.size()};
}

/// One of Arrow's structures, moved out of its capsule, and released with this object.
template <class Struct>
class Imported {
 public:
  Imported(nb::handle capsule, const char* name) {
    auto* given = static_cast<Struct*>(PyCapsule_GetPointer(capsule.ptr(), name));
    if (given == nullptr) throw nb::python_error();
    if (given->release == nullptr) throw ValueError(std::string(name) + " was already taken");
    own_ = *given;
    given->release = nullptr;
  }
  Imported(const Imported&) = delete;
  Imported& operator=(const Imported&) = delete;
  ~Imported() { own_.release(&own_); }

  const Struct& operator*() const { return own_; }

 private:
  Struct own_;
};

/// A record batch of text, from the pair of capsules that `__arrow_c_array__` gives.
struct Cells {
  Cells(const nb::object& capsules, std::vector<bool> decimal_commas)
      : schema(capsules[0], "arrow_schema"),
        array(capsules[1], "arrow_array"),
        batch(trainer::view_batch(*schema, *array, std::move(decimal_commas))) {}

  Imported<trainer::ArrowSchema> schema;
  Imported<trainer::ArrowArray> array;
  trainer::TextBatch batch;
};

void bind_reading(nb::module_& module);

}  // namespace hotrow::bindings
