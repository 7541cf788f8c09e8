#include "keys.h"

#include "numpy.h"
#include "ops/checks.h"

namespace hotrow::bindings {
namespace {

bool is_text(nb::handle item) { return PyUnicode_Check(item.ptr()) || PyBytes_Check(item.ptr()); }

std::string_view text_of(nb::handle item) {
  if (PyBytes_Check(item.ptr())) {
    return {PyBytes_AS_STRING(item.ptr()), static_cast<std::size_t>(PyBytes_GET_SIZE(item.ptr()))};
  }
  Py_ssize_t size = 0;
  const char* data = PyUnicode_AsUTF8AndSize(item.ptr(), &size);
  if (data == nullptr) throw nb::python_error();
  return {data, static_cast<std::size_t>(size)};
}

constexpr std::size_t kAhead = 16;

/// `tuple(items)`, but with prefetching: taking a reference writes to each object.
nb::tuple hold(nb::handle items) {
  if (!PyList_CheckExact(items.ptr())) return nb::tuple(items);
  const std::size_t size = nb::len(items);
  auto held = nb::steal<nb::tuple>(PyTuple_New(static_cast<Py_ssize_t>(size)));
  if (!held.is_valid()) throw nb::python_error();
  if (nb::len(items) != size) return nb::tuple(items);  // The allocation may have run other code
  for (std::size_t i = 0; i < size; ++i) {
    if (i + kAhead < size) __builtin_prefetch(PyList_GET_ITEM(items.ptr(), i + kAhead), 1);
    PyTuple_SET_ITEM(held.ptr(), i, Py_NewRef(PyList_GET_ITEM(items.ptr(), i)));
  }
  return held;
}

/// The bits of an int64 or a uint64.
std::optional<std::uint64_t> bits_of(nb::handle item) {
  const auto index = nb::steal(PyBool_Check(item.ptr()) ? nullptr : PyNumber_Index(item.ptr()));
  if (index.is_valid()) {
    int overflow = 0;
    const std::int64_t value = PyLong_AsLongLongAndOverflow(index.ptr(), &overflow);
    const std::uint64_t bits = overflow == 0 ? value : PyLong_AsUnsignedLongLong(index.ptr());
    if (PyErr_Occurred() == nullptr) return bits;
  }
  PyErr_Clear();
  return std::nullopt;
}

}  // namespace

Keys::Keys(Name name, nb::handle source) : array_(read(name, source)) {}

Array Keys::read(Name name, nb::handle source) {
  nb::object keys = nb::borrow(source);
  if (is_text(keys)) {
    Checks(name.op).fail<TypeError>("keys is one string, but must be a list or an array of keys");
  }
  if (nb::hasattr(keys, "to_pylist")) keys = keys.attr("to_pylist")();  // Arrow
  if (PyList_Check(keys.ptr()) || PyTuple_Check(keys.ptr())) {
    if (nb::len(keys) == 0 || is_text(keys[0]) ||
        PySequence_Check(nb::object(keys[0]).ptr()) == 0) {
      shape_ = {static_cast<std::int64_t>(nb::len(keys))};
      return read_items(name, keys);
    }
    // NumPy would turn nested integers past int64 into floats.
    keys = nb::module_::import_("numpy").attr("array")(keys, "object");
  }
  if (is_numpy(keys) || !nb::hasattr(keys, "__dlpack__")) {
    keys = to_numpy(name, keys);
    const nb::str kind(keys.attr("dtype").attr("kind"));
    if (std::string_view("OSTU").find(kind.c_str()) != std::string_view::npos) {
      shape_ = Shape(integers(name, keys.attr("shape")));
      return read_items(name, keys.attr("ravel")().attr("tolist")());
    }
  }
  Array array = Array::input(name, keys);
  shape_ = array.view().shape();
  return array;
}

Array Keys::read_items(Name name, nb::handle items) {
  items_ = hold(items);
  const std::size_t count = items_.size();
  const bool strings = count > 0 && is_text(items_[0]);
  Array array = Array::input(name, empty_numpy(strings ? Shape{0} : shape_, nb::str("int64")));
  if (strings) strings_.reserve(count);
  for (std::size_t i = 0; i < count; ++i) {
    if (i + kAhead < count) __builtin_prefetch(PyTuple_GET_ITEM(items_.ptr(), i + kAhead));
    const nb::handle item = PyTuple_GET_ITEM(items_.ptr(), i);
    if (strings && is_text(item)) {
      strings_.push_back(text_of(item));
    } else if (const auto bits = strings ? std::nullopt : bits_of(item)) {
      array.view().as<std::uint64_t>()[i] = *bits;
    } else {
      Checks(name.op).fail<TypeError>("keys[", i, "] is ", nb::repr(item).c_str(),
                                      ", but keys must be all strings or all 64-bit integers");
    }
  }
  return array;
}

}  // namespace hotrow::bindings
