// An array of rows that can grow, and that views may outlive.
#pragma once

#include "backend/backend.h"
#include "hotrow/tables.h"

namespace hotrow {

/// It starts on the host. Methods take the back end of the device that it is on.
class RowArray {
 public:
  /// Views of an array with `most_rows` are always held, so it grows in place from the start.
  RowArray(DType dtype, const Shape& row_shape, std::optional<std::int64_t> most_rows = {});

  /// May throw, and changes nothing that can be seen. `set_rows` then cannot fail.
  void reserve(const Backend& device, std::int64_t rows);
  void set_rows(std::int64_t rows) { shape_[0] = rows; }

  /// A copy on `target`. `gpu` is the back end of whichever of the two is not the host.
  [[nodiscard]] RowArray copied_to(Device target, const Backend& gpu) const;
  /// An array of zeros on a GPU.
  static RowArray zeros_on(const Backend& gpu, DType dtype, std::int64_t rows);

  [[nodiscard]] View view() const;
  [[nodiscard]] SharedView share() const;

 private:
  [[nodiscard]] std::int64_t bytes_of(std::int64_t rows) const;

  DType dtype_;
  Shape shape_;
  std::optional<std::int64_t> most_rows_;
  std::shared_ptr<Buffer> on_host_ = std::make_shared<Buffer>(Buffer::zeros(0));  // Else null
  Memory on_gpu_;
  std::int64_t gpu_capacity_ = 0;
};

}  // namespace hotrow
