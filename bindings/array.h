// Python's arguments as views and numbers.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "bindings.h"
#include "hotrow/hotrow.h"
#include "runtime/memory.h"

namespace hotrow::bindings {

/// An operator and one of its arguments, for messages.
struct Name {
  const char* op;
  const char* argument;

  [[nodiscard]] std::string str() const { return std::string(op) + ": " + argument; }
};

inline constexpr int kHost = -1;

/// An array's memory, and what keeps it alive.
struct Borrowed {
  View view;
  nb::object owner;
  bool read_only;
  int gpu = kHost;  ///< The number of its CUDA device
};

/// A NumPy array or a DLPack one, never copied. An input may also be a list.
class Array {
 public:
  /// On the host. A `Site` also takes arrays on a GPU.
  static Array input(Name name, nb::handle source);
  /// Like `input`, but an empty list is int64.
  static Array ids(Name name, nb::handle source);

  [[nodiscard]] const View& view() const { return borrowed_.view; }
  operator ConstView() const { return view(); }
  [[nodiscard]] nb::handle source() const { return source_; }

 private:
  friend class Site;

  static Array readable(Name name, nb::handle source);
  static Array readable_ids(Name name, nb::handle source);
  static Array writable(Name name, nb::handle source);
  static Array on_host(Name name, Array array);

  Array(nb::object source, Borrowed borrowed)
      : source_(std::move(source)), borrowed_(std::move(borrowed)) {}

  nb::object source_;
  Borrowed borrowed_;
};

/// An object that keeps `memory` until the last array that refers to it goes.
template <class Memory>
nb::object owner_of(Memory memory) {
  return nb::capsule(new Memory(std::move(memory)),
                     [](void* owned) noexcept { delete static_cast<Memory*>(owned); });
}

std::int64_t integer(Name name, nb::handle value);
std::optional<std::int64_t> optional_integer(Name name, nb::handle value);
double real(Name name, nb::handle value);
std::optional<double> optional_real(Name name, nb::handle value);
/// From a sequence or a one-dimensional array.
std::vector<std::int64_t> integers(Name name, nb::handle values);

/// Runs an operator while other Python threads go on.
template <class Call>
auto without_gil(const Call& call) {
  const nb::gil_scoped_release released;
  return call();
}

}  // namespace hotrow::bindings
