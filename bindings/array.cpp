#include "array.h"

#include "dlpack.h"
#include "numpy.h"

namespace hotrow::bindings {
namespace {

bool is_dlpack(nb::handle source) { return nb::hasattr(source, "__dlpack__"); }

/// Immutable arrays, such as JAX's, say so through the buffer protocol alone.
bool has_read_only_buffer(nb::handle source) {
  if (PyObject_CheckBuffer(source.ptr()) == 0) return false;
  Py_buffer buffer;
  if (PyObject_GetBuffer(source.ptr(), &buffer, PyBUF_FULL_RO) != 0) {
    PyErr_Clear();
    return false;
  }
  const bool read_only = buffer.readonly != 0;
  PyBuffer_Release(&buffer);
  return read_only;
}

}  // namespace

Array Array::input(Name name, nb::handle source) { return on_host(name, readable(name, source)); }

Array Array::ids(Name name, nb::handle source) { return on_host(name, readable_ids(name, source)); }

Array Array::on_host(Name name, Array array) {
  if (array.borrowed_.gpu == kHost) return array;
  throw ValueError(name.str() + " is on a GPU, but must be on the CPU");
}

Array Array::readable(Name name, nb::handle source) {
  if (!is_numpy(source) && is_dlpack(source)) {
    return {nb::borrow(source), borrow_dlpack(name, source)};
  }
  const nb::object array = to_numpy(name, source);
  return {array, borrow_numpy(name, array)};
}

Array Array::readable_ids(Name name, nb::handle source) {
  check_listed_ids(name, source);
  Array array = readable(name, source);
  if (!array.source_.is(source) && array.view().size() == 0) {
    array.borrowed_.view = View(array.view().data(), DType::kInt64, array.view().shape());
  }
  return array;
}

Array Array::writable(Name name, nb::handle source) {
  const bool numpy = is_numpy(source);
  if (!numpy && !is_dlpack(source)) {
    throw TypeError(name.str() + " is " + class_of(source) +
                    ", but is written in place, so must be a NumPy or DLPack array");
  }
  Array array(nb::borrow(source), numpy ? borrow_numpy(name, source) : borrow_dlpack(name, source));
  if (array.borrowed_.read_only || (!numpy && has_read_only_buffer(source))) {
    throw ValueError(name.str() + " is read-only, but is written in place");
  }
  return array;
}

std::int64_t integer(Name name, nb::handle value) {
  const auto index = nb::steal(PyBool_Check(value.ptr()) ? nullptr : PyNumber_Index(value.ptr()));
  if (!index.is_valid()) {
    PyErr_Clear();
    throw TypeError(name.str() + " is " + nb::repr(value).c_str() + ", but must be an integer");
  }
  int overflow = 0;
  const std::int64_t result = PyLong_AsLongLongAndOverflow(index.ptr(), &overflow);
  if (overflow != 0) {
    throw ValueError(name.str() + " is " + nb::repr(value).c_str() + ", but must fit in int64");
  }
  return result;
}

std::optional<std::int64_t> optional_integer(Name name, nb::handle value) {
  if (value.is_none()) return std::nullopt;
  return integer(name, value);
}

double real(Name name, nb::handle value) {
  const double result = PyFloat_AsDouble(value.ptr());
  if (result == -1 && PyErr_Occurred() != nullptr) {
    PyErr_Clear();
    throw TypeError(name.str() + " is " + nb::repr(value).c_str() + ", but must be a number");
  }
  return result;
}

std::optional<double> optional_real(Name name, nb::handle value) {
  if (value.is_none()) return std::nullopt;
  return real(name, value);
}

std::vector<std::int64_t> integers(Name name, nb::handle values) {
  if (is_numpy(values)) {
    const View view = borrow_numpy(name, values).view;
    if (view.dtype() == DType::kInt64 && view.rank() == 1 && view.is_contiguous()) {
      std::vector<std::int64_t> copy(view.size());
      std::copy_n(view.data(), view.size() * 8, reinterpret_cast<std::byte*>(copy.data()));
      return copy;
    }
  }
  const auto items = nb::steal(PySequence_Check(values.ptr()) != 0 || is_dlpack(values)
                                   ? PySequence_Tuple(values.ptr())
                                   : nullptr);
  if (!items.is_valid()) {
    PyErr_Clear();
    throw TypeError(name.str() + " is " + class_of(values) + ", but must be a list of integers");
  }
  std::vector<std::int64_t> result;
  for (const nb::handle item : nb::borrow<nb::tuple>(items)) {
    try {
      result.push_back(integer(name, item));
    } catch (const std::invalid_argument&) {
      // Again, with the item's place in its name.
      const std::string place = name.argument + ("[" + std::to_string(result.size()) + "]");
      integer({name.op, place.c_str()}, item);
      throw;
    }
  }
  return result;
}

}  // namespace hotrow::bindings
