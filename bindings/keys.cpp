#include "keys.h"

#include <algorithm>

#include "dlpack.h"
#include "numpy.h"
#include "ops/checks.h"

namespace hotrow::bindings {
namespace {

bool is_text(nb::handle item) { return PyUnicode_Check(item.ptr()) || PyBytes_Check(item.ptr()); }

std::string_view text_of(Name name, std::size_t position, nb::handle item) {
  if (PyBytes_Check(item.ptr())) {
    return {PyBytes_AS_STRING(item.ptr()), static_cast<std::size_t>(PyBytes_GET_SIZE(item.ptr()))};
  }
  Py_ssize_t size = 0;
  const char* data = PyUnicode_AsUTF8AndSize(item.ptr(), &size);
  if (data == nullptr) {
    Checks(name.op).fail("keys[", position, "] has no UTF-8 form: ", take_error());
  }
  return {data, static_cast<std::size_t>(size)};
}

std::span<PyObject* const> items_of(nb::handle list_or_tuple) {
  return {PySequence_Fast_ITEMS(list_or_tuple.ptr()),
          static_cast<std::size_t>(PySequence_Fast_GET_SIZE(list_or_tuple.ptr()))};
}

[[noreturn]] void refuse(Name name, std::size_t position, const nb::object& item) {
  Checks(name.op).fail<TypeError>("keys[", position, "] is ", shown(item),
                                  ", but keys must be all strings or all 64-bit integers");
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
  take_error();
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
    if (const auto items = items_of(keys);
        items.empty() || is_text(items[0]) || PySequence_Check(items[0]) == 0) {
      shape_ = {std::ssize(items)};
      return read_items(name, keys);
    }
    check_depth(name, keys);
    // NumPy would turn nested integers past int64 into floats.
    keys = nb::module_::import_("numpy").attr("array")(keys, "object");
  }
  if (is_numpy(keys) || !is_dlpack(keys)) {
    keys = to_plain_numpy(name, keys);  // A subclass could say anything of itself.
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
  const std::span<PyObject* const> all = items_of(items);
  if (!all.empty() && is_text(all[0])) {
    copy_strings(name, all);
    return Array::input(name, empty_numpy(Shape{0}, nb::str("int64")));
  }
  // An item's `__index__` could change a list.
  std::vector<nb::object> held;
  held.reserve(all.size());
  for (PyObject* item : all) held.push_back(nb::borrow(item));
  Array array = Array::input(name, empty_numpy(shape_, nb::str("int64")));
  for (std::size_t i = 0; i < held.size(); ++i) {
    const auto bits = bits_of(held[i]);
    if (!bits) refuse(name, i, held[i]);
    array.view().as<std::uint64_t>()[i] = *bits;
  }
  return array;
}

// It runs no Python code, which could change the list.
void Keys::copy_strings(Name name, std::span<PyObject* const> items) {
  constexpr std::size_t kAhead = 16;
  const std::int64_t block_bytes = std::min<std::int64_t>(32 * std::ssize(items), 2 << 20);
  views_ = Scratch<std::string_view>(std::ssize(items));
  std::span<char> room;
  for (std::size_t i = 0; i < items.size(); ++i) {
    const auto* coming =
        reinterpret_cast<const char*>(items[std::min(i + kAhead, items.size() - 1)]);
    __builtin_prefetch(coming);
    __builtin_prefetch(coming + kCacheLine);
    if (!is_text(items[i])) refuse(name, i, nb::borrow(items[i]));
    const std::string_view text = text_of(name, i, items[i]);
    if (text.size() >= room.size()) {
      const Buffer& block =
          text_.emplace_back(std::max<std::int64_t>(std::ssize(text), block_bytes));
      room = {reinterpret_cast<char*>(block.data()), static_cast<std::size_t>(block.capacity())};
    }
    std::ranges::copy(text, room.begin());
    views_.data()[i] = {room.data(), text.size()};
    room = room.subspan(text.size());
  }
  strings_ = {views_.data(), items.size()};
}

}  // namespace hotrow::bindings
