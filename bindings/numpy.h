// NumPy arrays, through NumPy's C interface: it is quicker than DLPack, and covers every element
// type, stride and alignment.
#pragma once

#include "array.h"

namespace hotrow::bindings {

void import_numpy();

bool is_numpy(nb::handle source);

/// `numpy.asarray(source)`.
nb::object to_numpy(Name name, nb::handle source);

/// The same, copied unless it is contiguous and aligned.
nb::object to_plain_numpy(Name name, nb::handle source);

/// NumPy would never finish with a list that holds itself twice.
void check_depth(Name name, nb::handle source);

/// NumPy would read `[True, 2]` as integers, and `[-1, 2**63]` as floats.
void check_listed_ids(Name name, nb::handle source);

Borrowed borrow_numpy(Name name, nb::handle array);

/// An array on `view`'s memory, which `owner` keeps alive.
nb::object wrap_numpy(const View& view, nb::handle owner);
/// The same, with the very dtype of `like` if the view has its type.
nb::object wrap_numpy(const View& view, nb::handle owner, const Array& like);

template <class T>
nb::object to_array(std::vector<T> values) {
  values.reserve(1);  // NumPy takes a null pointer as a request to allocate
  const View view(values);
  return wrap_numpy(view, owner_of(std::move(values)));
}

/// An uninitialised array in NumPy's own memory, which for a small one is quicker.
nb::object new_numpy(DType dtype, const Shape& shape);

/// `table[ids]` for a few rows of plain NumPy arrays, where the general road takes longer than the
/// copy. Null for any other call, and for one that is wrong in any way.
nb::object look_up_few(nb::handle table, nb::handle ids, nb::handle out);

/// An uninitialised array in a `Buffer`.
nb::object empty_numpy(const Shape& shape, nb::handle dtype);

}  // namespace hotrow::bindings
