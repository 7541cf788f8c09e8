// Inputs in the form that back ends take.
#pragma once

#include <cstdint>

#include "backend/backend.h"

namespace hotrow {

inline bool is_aligned(const ConstView& view) {
  const bool numeric = view.dtype() <= DType::kFloat64;
  return !numeric || reinterpret_cast<std::uintptr_t>(view.data()) % size_of(view.dtype()) == 0;
}

/// A contiguous array that an operator owns for the length of a call.
class Temporary {
 public:
  Temporary(DType dtype, const Shape& shape)
      : buffer_(shape.append(size_of(dtype)).size()), view_(buffer_.data(), dtype, shape) {}

  [[nodiscard]] const View& view() const { return view_; }

 private:
  Buffer buffer_;
  View view_;
};

/// An input that is contiguous, aligned and of type `dtype`: the array itself, or else a copy.
/// For inputs whose size follows the batch; tables are read where they lie.
class Operand {
 public:
  Operand(const Backend& device, const ConstView& input, DType dtype) : view_(input) {
    if (!input.is_contiguous() || !is_aligned(input)) {
      replace(input.dtype(), [&](const View& to) { device.copy(view_, to); });
    }
    if (input.dtype() != dtype) replace(dtype, [&](const View& to) { device.convert(view_, to); });
  }
  Operand(const Backend& device, const ConstView& input) : Operand(device, input, input.dtype()) {}

  [[nodiscard]] const ConstView& view() const { return view_; }
  [[nodiscard]] Ids ids() const {
    return {view_.as<std::int64_t>(), static_cast<std::size_t>(view_.size())};
  }
  /// As one gradient row of `width` elements for each id.
  [[nodiscard]] Terms terms(std::int64_t width) const {
    return {.data = view_.data(), .dtype = view_.dtype(), .width = width};
  }

 private:
  template <class Fill>
  void replace(DType dtype, const Fill& fill) {
    Buffer buffer(view_.shape().append(size_of(dtype)).size());
    const View to(buffer.data(), dtype, view_.shape());
    fill(to);
    view_ = to;
    buffer_ = std::move(buffer);
  }

  Buffer buffer_;
  ConstView view_;
};

}  // namespace hotrow
