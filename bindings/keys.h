// The keys of a vocabulary, from Python's arrays and lists.
#pragma once

#include <span>
#include <string_view>
#include <vector>

#include "result.h"

namespace hotrow::bindings {

/// Python's integers or strings, as a batch of keys.
class Keys {
 public:
  Keys(Name name, nb::handle source);

  /// Calls `body(keys, rows)` `interruptibly`, with a `ConstView` or a span of strings, and returns
  /// the rows in the shape and kind of the keys.
  template <class Body>
  nb::object rows(const Body& body) const {
    Result result(array_, DType::kInt64, shape_);
    const auto count = std::ssize(strings_);
    interruptibly([&] {
      if (count == 0) {
        body(ConstView(array_), result.view());
      } else {
        body(strings_, View(result.view().data(), DType::kInt64, {count}));
      }
    });
    return result.finish();
  }

 private:
  Array read(Name name, nb::handle source);
  Array read_items(Name name, nb::handle items);
  void copy_strings(Name name, std::span<PyObject* const> items);

  // The strings are copied: holding them would take two more visits to each object.
  std::vector<Buffer> text_;
  Scratch<std::string_view> views_;
  std::span<const std::string_view> strings_;
  Shape shape_;
  Array array_;  // The integers; for strings, an empty NumPy array
};

}  // namespace hotrow::bindings
