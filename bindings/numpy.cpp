#include "numpy.h"

#define NPY_NO_DEPRECATED_API NPY_1_7_API_VERSION
#include <numpy/arrayobject.h>

#include <algorithm>
#include <array>
#include <bit>

namespace hotrow::bindings {
namespace {

static_assert(sizeof(npy_intp) == sizeof(std::int64_t), "hotrow needs a 64-bit machine");

PyArrayObject* as_array(nb::handle array) { return reinterpret_cast<PyArrayObject*>(array.ptr()); }

nb::handle as_handle(PyArray_Descr* descr) { return reinterpret_cast<PyObject*>(descr); }

DType sized(DType narrowest, std::int64_t size) {
  const int doublings = std::countr_zero(static_cast<std::uint64_t>(size));
  return static_cast<DType>(static_cast<int>(narrowest) + doublings);
}

DType from_numpy(Name name, PyArray_Descr* descr) {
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
  if (dtype == DType::kInt32) return PyArray_DescrFromType(NPY_INT32);
  if (dtype == DType::kFloat32) return PyArray_DescrFromType(NPY_FLOAT);
  if (dtype == DType::kBFloat16) {
    return descr_of(nb::module_::import_("ml_dtypes").attr("bfloat16"));
  }
  return descr_of(nb::str(name_of(dtype).data(), name_of(dtype).size()));
}

// On macOS, `npy_intp` and `int64_t` are two types of one size.
const npy_intp* dims_of(const Shape& shape) {
  return reinterpret_cast<const npy_intp*>(shape.begin());
}

Shape shape_of(const npy_intp* dims, std::size_t rank) {
  return Shape(std::span(reinterpret_cast<const std::int64_t*>(dims), rank));
}

/// Takes over the reference to `descr`.
nb::object wrap(void* data, const Shape& shape, PyArray_Descr* descr, nb::handle owner) {
  nb::object array =
      nb::steal(PyArray_NewFromDescr(&PyArray_Type, descr, shape.rank(), dims_of(shape), nullptr,
                                     data, NPY_ARRAY_CARRAY, nullptr));
  if (!array.is_valid() || PyArray_SetBaseObject(as_array(array), owner.inc_ref().ptr()) != 0) {
    throw nb::python_error();
  }
  return array;
}

bool is_list(PyObject* source) { return PyList_Check(source) || PyTuple_Check(source); }

[[noreturn]] void refuse_depth(Name name) {
  throw ValueError(name.str() + " has lists more than " + std::to_string(Shape::kMaxRank) +
                   " deep, which no array can be");
}

/// `place` is the position of `list` within the argument. No Python code runs, which could change
/// the list, until an error is certain.
void check_items(Name name, PyObject* list, const Shape& place) {
  if (place.rank() == Shape::kMaxRank) refuse_depth(name);
  for (Py_ssize_t i = 0; i < PySequence_Fast_GET_SIZE(list); ++i) {
    PyObject* item = PySequence_Fast_GET_ITEM(list, i);
    int overflow = 0;
    if (PyLong_Check(item)) {
      PyLong_AsLongLongAndOverflow(item, &overflow);
      if (overflow == 0 && !PyBool_Check(item)) continue;
    } else if (!Py_IS_TYPE(item, &PyBoolArrType_Type)) {
      if (is_list(item)) check_items(name, item, place.append(i));
      continue;
    }
    const std::string what =
        name.str() + to_string(place.append(i)) + " is " + shown(nb::borrow(item));
    if (overflow != 0) throw IndexError(what + ", but must fit in int64");
    throw TypeError(what + ", but must be an integer");
  }
}

nb::object convert(Name name, nb::handle source, int requirements) {
  check_depth(name, source);
  nb::object array = nb::steal(PyArray_FromAny(source.ptr(), nullptr, 0, 0, requirements, nullptr));
  if (!array.is_valid()) {
    throw ValueError(name.str() + " cannot be read as an array: " + take_error());
  }
  if (!is_numpy(source) && PyArray_NDIM(as_array(array)) == 0 &&
      PyArray_ISOBJECT(as_array(array))) {
    throw TypeError(name.str() + " is " + class_of(source) + ", but must be an array or a list");
  }
  return array;
}

}  // namespace

void import_numpy() {
  if (PyArray_ImportNumPyAPI() < 0) throw nb::python_error();
}

bool is_numpy(nb::handle source) { return PyArray_Check(source.ptr()); }

void check_depth(Name name, nb::handle source) {
  PyObject* first = source.ptr();
  for (int depth = 0; is_list(first) && PySequence_Fast_GET_SIZE(first) > 0; ++depth) {
    if (depth == Shape::kMaxRank) refuse_depth(name);
    first = PySequence_Fast_GET_ITEM(first, 0);
  }
}

void check_listed_ids(Name name, nb::handle source) {
  if (is_list(source.ptr())) check_items(name, source.ptr(), {});
}

nb::object to_numpy(Name name, nb::handle source) {
  return is_numpy(source) ? nb::borrow(source) : convert(name, source, 0);
}

nb::object to_plain_numpy(Name name, nb::handle source) {
  return convert(name, source, NPY_ARRAY_CARRAY_RO | NPY_ARRAY_ENSUREARRAY);
}

Borrowed borrow_numpy(Name name, nb::handle array) {
  PyArrayObject* raw = as_array(array);
  const auto rank = static_cast<std::size_t>(PyArray_NDIM(raw));
  return {View(PyArray_DATA(raw), from_numpy(name, PyArray_DESCR(raw)),
               shape_of(PyArray_DIMS(raw), rank), shape_of(PyArray_STRIDES(raw), rank)),
          nb::borrow(array), nb::borrow(as_handle(PyArray_DESCR(raw))), !PyArray_ISWRITEABLE(raw)};
}

nb::object wrap_numpy(const View& view, nb::handle owner) {
  return wrap(view.data(), view.shape(), descr_of(view.dtype()), owner);
}

nb::object wrap_numpy(const View& view, nb::handle owner, const Array& like) {
  if (view.dtype() != like.view().dtype()) return wrap_numpy(view, owner);
  auto* descr = reinterpret_cast<PyArray_Descr*>(like.element().inc_ref().ptr());
  return wrap(view.data(), view.shape(), descr, owner);
}

nb::object new_numpy(DType dtype, const Shape& shape) {
  PyObject* array = PyArray_Empty(shape.rank(), dims_of(shape), descr_of(dtype), 0);
  if (array == nullptr) throw nb::python_error();
  return nb::steal(array);
}

nb::object look_up_few(nb::handle table_in, nb::handle ids_in, nb::handle out_in) {
  constexpr npy_intp kMostBytes = 32 << 10;
  const auto plain = [](nb::handle given, int rank) {
    PyArrayObject* array = as_array(given);
    return PyArray_CheckExact(given.ptr()) && PyArray_NDIM(array) == rank &&
                   PyArray_ISCARRAY_RO(array)
               ? array
               : nullptr;
  };
  PyArrayObject* table = plain(table_in, 2);
  PyArrayObject* ids = plain(ids_in, 1);
  if (table == nullptr || ids == nullptr || PyArray_TYPE(ids) != NPY_INT64) return {};
  if (PyArray_TYPE(table) != NPY_FLOAT && PyArray_TYPE(table) != NPY_DOUBLE &&
      PyArray_TYPE(table) != NPY_HALF)
    return {};
  const std::span rows(static_cast<const std::int64_t*>(PyArray_DATA(ids)), PyArray_DIM(ids, 0));
  const std::array shape{PyArray_DIM(ids, 0), PyArray_DIM(table, 1)};
  const npy_intp row_bytes = shape[1] * PyArray_ITEMSIZE(table);
  if (shape[0] > kMostBytes / std::max<npy_intp>(row_bytes, 64)) return {};
  const char* from = PyArray_BYTES(table);
  for (const std::int64_t row : rows) {
    if (row < 0 || row >= PyArray_DIM(table, 0)) return {};
    __builtin_prefetch(from + (row * row_bytes));
  }

  nb::object out = nb::borrow(out_in);
  if (out_in.is_none()) {
    Py_INCREF(PyArray_DESCR(table));
    out = nb::steal(PyArray_Empty(2, shape.data(), PyArray_DESCR(table), 0));
    if (!out.is_valid()) throw nb::python_error();
  } else {
    PyArrayObject* given = plain(out_in, 2);
    const auto meets = [&](PyArrayObject* other, npy_intp bytes) {
      return PyArray_BYTES(given) < PyArray_BYTES(other) + bytes &&
             PyArray_BYTES(other) < PyArray_BYTES(given) + (shape[0] * row_bytes);
    };
    if (given == nullptr || !PyArray_ISWRITEABLE(given) ||
        PyArray_TYPE(given) != PyArray_TYPE(table) ||
        !std::equal(shape.begin(), shape.end(), PyArray_DIMS(given)) ||
        meets(table, PyArray_DIM(table, 0) * row_bytes) || meets(ids, shape[0] * 8)) {
      return {};
    }
  }
  char* to = PyArray_BYTES(as_array(out));
  for (const std::int64_t row : rows) to = std::copy_n(from + (row * row_bytes), row_bytes, to);
  return out;
}

nb::object empty_numpy(const Shape& shape, nb::handle dtype) {
  PyArray_Descr* descr = descr_of(dtype);
  nb::object held = nb::steal(as_handle(descr));
  Buffer buffer(Shape{shape.size(), size_of(from_numpy({"empty", "dtype"}, descr))}.size());
  std::byte* data = buffer.data();
  const nb::object owner = owner_of(std::move(buffer));
  held.release();
  return wrap(data, shape, descr, owner);
}

}  // namespace hotrow::bindings
