#include "result.h"

#include "dlpack.h"
#include "numpy.h"
#include "ops/checks.h"

namespace hotrow::bindings {
namespace {

Buffer allocate(DType dtype, const Shape& shape, bool zeros) {
  const std::int64_t bytes = Shape{shape.size(), size_of(dtype)}.size();
  return zeros ? Buffer::zeros(bytes) : Buffer(bytes);
}

std::optional<Array> on_gpu(CallDevice& device, const Array& like, DType dtype,
                            const Shape& shape) {
  if (!device.is_gpu()) return std::nullopt;
  const HeldGil held;
  return device.empty(like, dtype, shape);
}

}  // namespace

Result::Result(std::optional<Array> array, const Array& like, DType dtype, const Shape& shape,
               bool zeros)
    : like_(like),
      array_(std::move(array)),
      buffer_(array_ ? Buffer() : allocate(dtype, shape, zeros)),
      view_(array_ ? array_->view() : View(buffer_.data(), dtype, shape)),
      is_zero_(zeros && !array_) {}

Result::Result(const Array& like, DType dtype, const Shape& shape)
    : Result(std::nullopt, like, dtype, shape, false) {}

Result::Result(CallDevice& device, const Array& like, DType dtype, const Shape& shape)
    : Result(on_gpu(device, like, dtype, shape), like, dtype, shape, false) {}

Result::Result(CallDevice& device, nb::handle out, const Array& like, DType dtype,
               const Shape& shape)
    : Result(out.is_none() ? on_gpu(device, like, dtype, shape) : device.output("out", out), like,
             dtype, shape, false) {
  if (array_ && dtype >= DType::kBytes1) check_same_element({device.op(), "out"}, *array_, like);
}

Result Result::sparse(CallDevice& device, nb::handle out, const Array& like, DType dtype,
                      const Shape& shape) {
  if (!out.is_none()) {
    Result given(device, out, like, dtype, shape);
    Checks(device.op()).shape({"out", given.view()}, shape);
    return given;
  }
  // Clearing a pooled block beats faulting in a fresh one, up to the size that the pool keeps.
  return {on_gpu(device, like, dtype, shape), like, dtype, shape,
          shape.size() > Buffer::kPoolBytes / 2 / size_of(dtype)};
}

nb::object Result::finish() {
  if (array_) return nb::borrow(array_->source());
  if (is_numpy(like_.source())) return wrap_numpy(view_, owner_of(std::move(buffer_)), like_);
  return wrap_dlpack(view_, std::move(buffer_), like_);
}

nb::object Result::finish(std::int64_t rows) {
  if (array_) return array_->source()[nb::slice(rows)];
  Shape shape = view_.shape();
  shape[0] = rows;
  view_ = View(view_.data(), view_.dtype(), shape);
  return finish();
}

bool wants_sparse(const char* op, nb::handle sparse, nb::handle out) {
  if (!truth({op, "sparse"}, sparse)) return false;
  if (!out.is_none()) Checks(op).fail("out is given with sparse=True, but is for a dense gradient");
  return true;
}

}  // namespace hotrow::bindings
