#include "numpy.h"

#define NPY_NO_DEPRECATED_API NPY_1_7_API_VERSION
#include <numpy/arrayobject.h>

#include <array>
#include <bit>

namespace hotrow::bindings {
namespace {

static_assert(std::is_same_v<npy_intp, std::int64_t>, "hotrow needs a 64-bit machine");

PyArrayObject* as_array(nb::handle array) { return reinterpret_cast<PyArrayObject*>(array.ptr()); }

nb::handle as_handle(PyArray_Descr* descr) { return reinterpret_cast<PyObject*>(descr); }

DType sized(DType narrowest, std::int64_t size) {
  const int doublings = std::countr_zero(static_cast<std::uint64_t>(size));
  return static_cast<DType>(static_cast<int>(narrowest) + doublings);
}

DType dtype_of(Name name, PyArray_Descr* descr) {
  const std::int64_t size = PyDataType_ELSIZE(descr);
  if (PyDataType_REFCHK(descr) || size > 16 ||
      !std::has_single_bit(static_cast<std::uint64_t>(size))) {
    throw TypeError(name.str() + " is " + nb::str(as_handle(descr)).c_str() +
                    ", but its elements must be plain values of 1, 2, 4, 8 or 16 bytes");
  }
  if (PyArray_ISNBO(descr->byteorder)) {
    const int type = descr->type_num;
    if (type == NPY_FLOAT) return DType::kFloat32;
    if (PyTypeNum_ISSIGNED(type)) return sized(DType::kInt8, size);
    if (PyTypeNum_ISUNSIGNED(type)) return sized(DType::kUInt8, size);
    if (type == NPY_DOUBLE) return DType::kFloat64;
    if (type == NPY_HALF) return DType::kFloat16;
    if (type == NPY_BOOL) return DType::kBool;
    if (type == NPY_CFLOAT) return DType::kComplex64;
    if (type == NPY_CDOUBLE) return DType::kComplex128;
    if (std::string_view(descr->typeobj->tp_name).ends_with("bfloat16")) return DType::kBFloat16;
  }
  return sized(DType::kBytes1, size);
}

/// A new reference.
PyArray_Descr* descr_of(nb::handle dtype) {
  PyArray_Descr* descr = nullptr;
  if (PyArray_DescrConverter(dtype.ptr(), &descr) == 0) throw nb::python_error();
  return descr;
}

PyArray_Descr* descr_of(DType dtype) {
  if (dtype == DType::kInt64) return PyArray_DescrFromType(NPY_INT64);
  if (dtype == DType::kFloat32) return PyArray_DescrFromType(NPY_FLOAT);
  if (dtype == DType::kBFloat16) {
    return descr_of(nb::module_::import_("ml_dtypes").attr("bfloat16"));
  }
  return descr_of(nb::str(name_of(dtype).data(), name_of(dtype).size()));
}

/// Takes over the reference to `descr`.
nb::object wrap(void* data, const Shape& shape, PyArray_Descr* descr, nb::handle owner) {
  nb::object array = nb::steal(PyArray_NewFromDescr(
      &PyArray_Type, descr, shape.rank(), shape.begin(), nullptr, data, NPY_ARRAY_CARRAY, nullptr));
  if (!array.is_valid() || PyArray_SetBaseObject(as_array(array), owner.inc_ref().ptr()) != 0) {
    throw nb::python_error();
  }
  return array;
}

bool is_list(PyObject* source) { return PyList_Check(source) || PyTuple_Check(source); }

/// `place` is the position of `list` within the argument.
void check_items(Name name, PyObject* list, const Shape& place) {
  if (place.rank() == Shape::kMaxRank) return;
  for (Py_ssize_t i = 0; i < PySequence_Fast_GET_SIZE(list); ++i) {
    PyObject* item = PySequence_Fast_GET_ITEM(list, i);
    if (!PyLong_Check(item)) {
      if (is_list(item)) check_items(name, item, place.append(i));
      continue;
    }
    int overflow = 0;
    PyLong_AsLongLongAndOverflow(item, &overflow);
    if (overflow == 0 && !PyBool_Check(item)) continue;
    const std::string what =
        name.str() + to_string(place.append(i)) + " is " + nb::repr(item).c_str();
    if (overflow != 0) throw IndexError(what + ", but must fit in int64");
    throw TypeError(what + ", but must be an integer");
  }
}

}  // namespace

void import_numpy() {
  if (PyArray_ImportNumPyAPI() < 0) throw nb::python_error();
}

bool is_numpy(nb::handle source) { return PyArray_Check(source.ptr()); }

std::string class_of(nb::handle value) {
  if (value.is_none()) return "None";
  const std::string name = nb::inst_name(value).c_str();
  return (name.find_first_of("aeiouAEIOU") == 0 ? "an " : "a ") + name;
}

void check_listed_ids(Name name, nb::handle source) {
  if (is_list(source.ptr())) check_items(name, source.ptr(), {});
}

nb::object to_numpy(Name name, nb::handle source) {
  if (is_numpy(source)) return nb::borrow(source);
  nb::object array = nb::steal(PyArray_FromAny(source.ptr(), nullptr, 0, 0, 0, nullptr));
  if (!array.is_valid()) {
    const nb::python_error cause;
    throw ValueError(name.str() + " cannot be read as an array: " + nb::str(cause.value()).c_str());
  }
  if (PyArray_NDIM(as_array(array)) == 0 && PyArray_ISOBJECT(as_array(array))) {
    throw TypeError(name.str() + " is " + class_of(source) + ", but must be an array or a list");
  }
  return array;
}

Borrowed borrow_numpy(Name name, nb::handle array) {
  PyArrayObject* raw = as_array(array);
  const auto rank = static_cast<std::size_t>(PyArray_NDIM(raw));
  return {
      View(PyArray_DATA(raw), dtype_of(name, PyArray_DESCR(raw)),
           Shape(std::span(PyArray_DIMS(raw), rank)), Shape(std::span(PyArray_STRIDES(raw), rank))),
      nb::borrow(array), !PyArray_ISWRITEABLE(raw)};
}

void check_same_numpy_type(Name name, nb::handle out, nb::handle like) {
  if (!is_numpy(out) || !is_numpy(like)) return;
  PyArray_Descr* given = PyArray_DESCR(as_array(out));
  PyArray_Descr* expected = PyArray_DESCR(as_array(like));
  if (PyArray_EquivTypes(given, expected) == 0) {
    throw TypeError(name.str() + " is " + nb::str(as_handle(given)).c_str() + ", but must be " +
                    nb::str(as_handle(expected)).c_str());
  }
}

nb::object wrap_numpy(const View& view, nb::handle owner) {
  return wrap(view.data(), view.shape(), descr_of(view.dtype()), owner);
}

nb::object wrap_numpy(const View& view, nb::handle owner, const Array& like) {
  if (view.dtype() != like.view().dtype()) return wrap_numpy(view, owner);
  PyArray_Descr* descr = PyArray_DESCR(as_array(like.source()));
  as_handle(descr).inc_ref();
  return wrap(view.data(), view.shape(), descr, owner);
}

nb::object empty_numpy(const Shape& shape, nb::handle dtype) {
  PyArray_Descr* descr = descr_of(dtype);
  nb::object held = nb::steal(as_handle(descr));
  Buffer buffer(Shape{shape.size(), size_of(dtype_of({"empty", "dtype"}, descr))}.size());
  std::byte* data = buffer.data();
  const nb::object owner = owner_of(std::move(buffer));
  held.release();
  return wrap(data, shape, descr, owner);
}

}  // namespace hotrow::bindings
