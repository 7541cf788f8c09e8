// Python's arguments as views.
#pragma once

#include "gil.h"
#include "hotrow/hotrow.h"
#include "runtime/memory.h"
#include "values.h"

namespace hotrow::bindings {

inline constexpr int kHost = -1;

/// An array's memory, and what keeps it alive.
struct Borrowed {
  View view;
  nb::object owner;
  /// NumPy's dtype, or DLPack's as a number. The latter only if `DType` knows just its size.
  nb::object element;
  bool read_only;
  bool copied = false;
  int gpu = kHost;  ///< The number of its CUDA device
};

/// A NumPy array or a DLPack one, never copied. An input may also be a list.
class Array {
 public:
  /// On the host. A `CallDevice` also takes arrays on a GPU.
  static Array input(Name name, nb::handle source);
  /// Like `input`, but an empty list is int64.
  static Array ids(Name name, nb::handle source);

  [[nodiscard]] const View& view() const { return borrowed_.view; }
  operator ConstView() const { return view(); }
  [[nodiscard]] nb::handle source() const { return source_; }
  [[nodiscard]] nb::handle element() const { return borrowed_.element; }

  /// Adds what keeps the view valid, which is far smaller than an `Array`.
  void keep_in(std::vector<nb::object>& kept) const {
    kept.push_back(source_);
    if (borrowed_.owner.is_valid()) kept.push_back(borrowed_.owner);
  }

 private:
  friend class CallDevice;

  static Array readable(Name name, nb::handle source);
  static Array readable_ids(Name name, nb::handle source);
  static Array writable(Name name, nb::handle source);
  static Array on_host(Name name, Array array);

  Array(nb::object source, Borrowed borrowed)
      : source_(std::move(source)), borrowed_(std::move(borrowed)) {}

  nb::object source_;
  Borrowed borrowed_;
};

/// Types that hotrow knows only by their size must still match.
void check_same_element(Name name, const Array& array, const Array& like);

/// An object that keeps `memory` until the last array that refers to it goes.
template <class Memory>
nb::object owner_of(Memory memory) {
  return nb::capsule(new Memory(std::move(memory)),
                     [](void* owned) noexcept { delete static_cast<Memory*>(owned); });
}

}  // namespace hotrow::bindings
