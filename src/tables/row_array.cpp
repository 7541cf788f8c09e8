#include "tables/row_array.h"

namespace hotrow {

RowArray::RowArray(DType dtype, const Shape& row_shape, std::optional<std::int64_t> most_rows)
    : dtype_(dtype), shape_{0}, most_rows_(most_rows) {
  for (const std::int64_t extent : row_shape) shape_ = shape_.append(extent);
}

void RowArray::reserve(const Backend& device, std::int64_t rows) {
  const std::int64_t bytes = bytes_of(rows);
  if (bytes <= (on_host_ ? on_host_->capacity() : gpu_capacity_)) return;
  const std::int64_t capacity = bytes > kLargestBlock ? bytes : bytes + (bytes / 8);
  if (!on_host_) {
    Memory larger = device.allocate_lasting(capacity);
    device.transfer(larger.get(), on_gpu_.get(), bytes_of(shape_[0]));
    on_gpu_ = std::move(larger);
    gpu_capacity_ = capacity;
  } else if (bytes <= on_host_->room()) {
    on_host_->grow(bytes);
  } else if (on_host_.use_count() == 1 && !most_rows_) {
    // `use_count` orders nothing, but dropping a copy does: the last view's reads are then over.
    std::shared_ptr<Buffer>(on_host_).reset();
    on_host_->grow(bytes);
  } else {
    // Moving the pages would leave the views dangling, so they keep the old ones.
    const std::int64_t row_bytes = bytes_of(1);
    const std::int64_t most_rows = std::min(most_rows_.value_or(INT64_MAX), INT64_MAX / row_bytes);
    auto larger = std::make_shared<Buffer>(Buffer::growing_in_place(bytes, most_rows * row_bytes));
    device.transfer(larger->data(), on_host_->data(), bytes_of(shape_[0]));
    on_host_ = std::move(larger);
  }
}

RowArray RowArray::copied_to(Device target, const Backend& gpu) const {
  const std::int64_t bytes = bytes_of(shape_[0]);
  RowArray copy(dtype_, shape_.slice(1, shape_.rank()));
  if (target == Device::kCpu) {
    copy.on_host_->grow(bytes);
  } else {
    copy.on_host_.reset();
    copy.on_gpu_ = gpu.allocate_lasting(bytes);
    copy.gpu_capacity_ = bytes;
  }
  copy.set_rows(shape_[0]);
  gpu.transfer(copy.view().data(), view().data(), bytes);
  return copy;
}

RowArray RowArray::zeros_on(const Backend& gpu, DType dtype, std::int64_t rows) {
  RowArray zeros(dtype, {});
  zeros.on_host_.reset();
  zeros.reserve(gpu, rows);
  zeros.set_rows(rows);
  gpu.zero(zeros.view());
  gpu.wait();
  return zeros;
}

View RowArray::view() const {
  return {on_host_ ? on_host_->data() : on_gpu_.get(), dtype_, shape_};
}

SharedView RowArray::share() const {
  return {view(), on_host_ ? std::shared_ptr<void>(on_host_) : on_gpu_};
}

std::int64_t RowArray::bytes_of(std::int64_t rows) const {
  return shape_.slice(1, shape_.rank()).append(size_of(dtype_)).append(rows).size();
}

}  // namespace hotrow
