#include "trainer/text/cut_batch.h"

#include <array>
#include <memory>
#include <utility>

namespace hotrow::trainer {
namespace {

// What an array points to. Each column has its own, as Arrow may keep one longer than its batch.
struct Parts {
  Parts() = default;
  Parts(const Parts&) = delete;
  Parts& operator=(const Parts&) = delete;
  ~Parts() {
    for (ArrowArray& child : children) {
      if (child.release != nullptr) child.release(&child);
    }
  }

  CutColumn column;
  std::array<const void*, 3> buffers{};  // The first is for nulls, of which there are none.
  std::vector<ArrowArray> children;
  std::vector<ArrowArray*> child_pointers;
};

void release(ArrowArray* array) {
  delete static_cast<Parts*>(array->private_data);
  array->release = nullptr;
}

ArrowArray array_of(std::unique_ptr<Parts> parts, std::int64_t rows, std::int64_t buffers) {
  return {.length = rows,
          .null_count = 0,
          .offset = 0,
          .n_buffers = buffers,
          .n_children = std::ssize(parts->children),
          .buffers = parts->buffers.data(),
          .children = parts->child_pointers.data(),
          .dictionary = nullptr,
          .release = release,
          .private_data = parts.release()};
}

}  // namespace

ArrowArray to_arrow(std::vector<CutColumn> columns, std::int64_t rows) {
  auto batch = std::make_unique<Parts>();
  batch->children.reserve(columns.size());
  for (CutColumn& column : columns) {
    auto own = std::make_unique<Parts>();
    own->buffers = {nullptr, column.offsets.data(), column.bytes.data()};
    own->column = std::move(column);
    batch->child_pointers.push_back(
        &batch->children.emplace_back(array_of(std::move(own), rows, 3)));
  }
  return array_of(std::move(batch), rows, 1);
}

}  // namespace hotrow::trainer
