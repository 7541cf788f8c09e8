// Where a call runs: on the device of its first array.
#pragma once

#include "array.h"

namespace hotrow::bindings {

/// Takes a call's arrays, which must all be on one device. On a GPU, their library lends its
/// current stream and its allocator, and lists are copied over.
class CallDevice final : Workspace {
 public:
  explicit CallDevice(const char* op) : op_(op) {}

  Array input(const char* argument, nb::handle source);
  Array ids(const char* argument, nb::handle source);
  Array output(const char* argument, nb::handle source);
  /// `input`, or nothing for None.
  std::optional<Array> optional_input(const char* argument, nb::handle source);

  [[nodiscard]] const char* op() const { return op_; }
  /// For a call that serves several operators' names.
  void rename(const char* op) { op_ = op; }
  [[nodiscard]] const Context& context() const { return context_; }
  [[nodiscard]] bool is_gpu() const { return context_.device == Device::kCuda; }

  /// A new array on the GPU, of one dimension or more, from the allocator of `like`'s library.
  Array empty(const Array& like, DType dtype, const Shape& shape);

 private:
  Array admit(const char* argument, nb::handle given, Array array);
  void* allocate(std::int64_t bytes) override;

  const char* op_;
  const char* first_ = nullptr;  // The argument that settled the device
  int gpu_ = kHost;
  Context context_;
  nb::object library_;
  nb::object first_type_;  // Arrays of this type are known to be of that library
  std::vector<nb::object> scratch_;
};

/// Whether calls on a GPU wait for their checks.
void set_strict(bool strict);

}  // namespace hotrow::bindings
