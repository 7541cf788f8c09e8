// Where an operator writes: the caller's `out`, or else a new array.
#pragma once

#include "call_device.h"

namespace hotrow::bindings {

/// A new array is of the kind and on the device of `like`, and can be made without the GIL.
class Result {
 public:
  /// Like an array that is on the host.
  Result(const Array& like, DType dtype, const Shape& shape);
  Result(CallDevice& device, const Array& like, DType dtype, const Shape& shape);
  Result(CallDevice& device, nb::handle out, const Array& like, DType dtype, const Shape& shape);

  /// For a result that is mostly zeros: see `is_zero`.
  static Result sparse(CallDevice& device, nb::handle out, const Array& like, DType dtype,
                       const Shape& shape);

  [[nodiscard]] const View& view() const { return view_; }
  /// Whether the memory is fresh from the system, and so holds zeros.
  [[nodiscard]] bool is_zero() const { return is_zero_; }

  nb::object finish();
  /// Only the first `rows` rows.
  nb::object finish(std::int64_t rows);

 private:
  Result(std::optional<Array> array, const Array& like, DType dtype, const Shape& shape,
         bool zeros);

  const Array& like_;
  std::optional<Array> array_;  // Else the result is in `buffer_`
  Buffer buffer_;
  View view_;
  bool is_zero_;
};

/// A gradient's `sparse`, which does not go with `out`.
bool wants_sparse(const char* op, nb::handle sparse, nb::handle out);

}  // namespace hotrow::bindings
