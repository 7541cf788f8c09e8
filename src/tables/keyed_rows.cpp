#include "tables/keyed_rows.h"

#include "runtime/parallel.h"
#include "tables/normal_rows.h"

namespace hotrow {

void KeyedRows::hold_weights(DType dtype, std::int64_t width, std::int64_t most_rows) {
  RowArray array(dtype, {width}, most_rows);
  array.reserve(host_backend(), rows_);
  array.set_rows(rows_);
  const Writing whole;
  weights_ = std::move(array);
}

void KeyedRows::drop_weights() {
  const Writing whole;
  weights_.reset();
}

void KeyedRows::settle() {
  const Writing whole;
  recycled_.clear();
  has_changed_ = false;
}

void KeyedRows::reserve(std::size_t /*table*/, std::int64_t rows, std::int64_t most_recycled) {
  recycled_.reserve(recycled_.size() + most_recycled);
  if (weights_) weights_->reserve(host_backend(), rows);
}

void KeyedRows::follow(std::size_t /*table*/, const KeyMap& keys, Ids recycled) {
  const std::int64_t before = std::exchange(rows_, keys.rows());
  const std::int64_t added = rows_ - before;
  const std::int64_t count = added + std::ssize(recycled);
  if (count == 0) return;
  recycled_.insert(recycled_.end(), recycled.begin(), recycled.end());
  has_changed_ = true;
  if (!weights_) return;
  weights_->set_rows(rows_);
  const View all = weights_->view();
  parallel_for(count, normal_rows_for_a_thread(all.dim(1)), [&](auto begin, auto end) {
    for (auto i = begin; i < end; ++i) {
      const std::int64_t row = i < added ? before + i : recycled[i - added];
      draw_normal_row(keys.key_of(row), seed_, scale_,
                      {all.data() + (row * all.strides()[0]), all.dtype(), {all.dim(1)}});
    }
  });
}

}  // namespace hotrow
