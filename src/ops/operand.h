// Inputs in the form that back ends take.
#pragma once

#include <cstdint>
#include <optional>

#include "backend/backend.h"

namespace hotrow {

inline bool is_aligned(const ConstView& view) {
  const bool numeric = view.dtype() <= DType::kFloat64;
  return !numeric || reinterpret_cast<std::uintptr_t>(view.data()) % size_of(view.dtype()) == 0;
}

/// A contiguous array on a device, which an operator owns for the length of a call.
class Temporary {
 public:
  Temporary(const Backend& device, DType dtype, const Shape& shape)
      : memory_(device.allocate(shape.append(size_of(dtype)).size())),
        view_(memory_.get(), dtype, shape) {}
  [[nodiscard]] const View& view() const { return view_; }

 private:
  Memory memory_;
  View view_;
};

/// 0, `step`, 2 * `step`, ...
inline Temporary sequence(const Backend& device, std::int64_t step, std::int64_t count) {
  Temporary numbers(device, DType::kInt64, {count});
  device.sequence(step, count, numbers.view().as<std::int64_t>());
  return numbers;
}

inline Ids ids_in(const ConstView& view) {
  return {view.as<std::int64_t>(), static_cast<std::size_t>(view.size())};
}

/// An input that is contiguous, aligned and of type `dtype`: the array itself, or else a copy.
/// For inputs whose size follows the batch; tables are read where they lie.
class Operand {
 public:
  Operand(const Backend& device, const ConstView& input, DType dtype) : view_(input) {
    if (!input.is_contiguous() || !is_aligned(input)) {
      Temporary copy(device, input.dtype(), input.shape());
      device.copy(input, copy.view());
      view_ = copy_.emplace(std::move(copy)).view();
    }
    if (input.dtype() != dtype) {
      Temporary converted(device, dtype, input.shape());
      device.convert(view_, converted.view());
      view_ = copy_.emplace(std::move(converted)).view();
    }
  }
  Operand(const Backend& device, const ConstView& input) : Operand(device, input, input.dtype()) {}

  /// The scratch that the constructor will take.
  static double bytes_for(const ConstView& input, DType dtype) {
    const bool is_copied = !input.is_contiguous() || !is_aligned(input);
    const std::int64_t each =
        (is_copied ? size_of(input.dtype()) : 0) + (input.dtype() != dtype ? size_of(dtype) : 0);
    return static_cast<double>(input.size()) * static_cast<double>(each);
  }

  [[nodiscard]] const ConstView& view() const { return view_; }
  [[nodiscard]] Ids ids() const { return ids_in(view_); }
  /// As one gradient row of `width` elements for each id.
  [[nodiscard]] Addends addends(std::int64_t width) const {
    return {.data = view_.data(), .dtype = view_.dtype(), .width = width};
  }

 private:
  std::optional<Temporary> copy_;
  ConstView view_;
};

/// What it takes to group `ids`, and to sum the `addends` that they share as operands of type
/// `dtype`.
inline ScratchNeeds needs_of_sum(const ConstView& ids, const ConstView& addends, DType dtype) {
  const auto count = static_cast<double>(ids.size());
  const auto sum_bytes = static_cast<double>(std::max<std::int64_t>(size_of(dtype), 4));
  return {.bytes = Operand::bytes_for(ids, DType::kInt64) + Operand::bytes_for(addends, dtype),
          .tables = 1,
          .grouped_ids = count,
          .row_bytes = sum_bytes * static_cast<double>(addends.size()) / std::max(count, 1.0)};
}

}  // namespace hotrow
