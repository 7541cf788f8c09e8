#include <cstring>
#include <numeric>
#include <vector>

#include "backend/cpu/backend.h"
#include "runtime/parallel.h"

namespace hotrow::cpu {
namespace {

constexpr std::int64_t kCellsForAThread = 8192;

/// The bits of 1.0.
std::uint64_t one(DType dtype) {
  if (dtype == DType::kFloat16) return 0x3C00;
  if (dtype == DType::kBFloat16) return 0x3F80;
  return dtype == DType::kFloat32 ? 0x3F800000 : 0x3FF0000000000000;
}

/// Finds the picks in slices of one shape. `Key` is an integer that orders as the floats do.
template <class Key>
class Matcher {
 public:
  Matcher(std::int64_t rows, std::int64_t columns)
      : rows_(rows),
        columns_(columns),
        pitch_(round_up(columns, kCacheLine / sizeof(Key))),
        memory_((rows + 2) * pitch_) {}

  /// Returns each column's picked row, or `rows` for none.
  const Key* match(const Slice& slice, Upcoming mask, Upcoming next_slice) {
    const Matching matching{
        keys(), keys() + (rows_ * pitch_), holders(), pitch_, {mask, next_slice}};
    if (!kernels().match_slice(slice, matching)) match_by_sorting();
    return holders();
  }

 private:
  [[nodiscard]] Key* keys() const { return memory_.data(); }
  [[nodiscard]] Key* holders() const { return keys() + ((rows_ + 1) * pitch_); }

  /// The guard for slices on which the kernel would take cubic time.
  void match_by_sorting() {
    std::vector<std::pair<Key, std::int64_t>> cells;
    cells.reserve(rows_ * columns_);
    for (std::int64_t row = 0; row < rows_; ++row) {
      for (std::int64_t at = row * pitch_; at < (row * pitch_) + columns_; ++at) {
        cells.emplace_back(~keys()[at], at);
      }
    }
    std::ranges::sort(cells);
    std::fill_n(holders(), columns_, static_cast<Key>(rows_));
    std::vector<bool> taken(rows_);
    for (const auto& [key, at] : cells) {
      const std::int64_t row = at / pitch_;
      if (taken[row] || holders()[at % pitch_] != rows_) continue;
      taken[row] = true;
      holders()[at % pitch_] = static_cast<Key>(row);
    }
  }

  std::int64_t rows_;
  std::int64_t columns_;
  std::int64_t pitch_;
  Scratch<Key> memory_;
};

/// `Bits` is an unsigned integer of the element's size.
template <class Key, class Bits>
void focus_items(const ConstView& x, int axis, Ids indexes, const View& out) {
  const int down = axis == 1 ? 2 : 1;
  const int across = axis == 3 ? 2 : 3;
  const std::int64_t item_size = x.size() / x.dim(0);
  const Shape steps = hotrow::detail::contiguous_strides(x.shape(), 1);
  const std::int64_t depth = x.dim(axis);
  const std::int64_t depth_step = steps[axis];
  const std::int64_t rows = x.dim(down);
  const std::int64_t columns = x.dim(across);
  const auto picked = static_cast<Bits>(one(x.dtype()));
  const std::int64_t grain = kCellsForAThread / (rows * columns * std::ssize(indexes));

  const std::int64_t row_step = steps[down];
  const std::int64_t column_step = steps[across];
  const std::int64_t mask_bytes = item_size * sizeof(Bits);
  const std::int64_t slice_bytes = axis == 1 && x.is_contiguous(2) ? mask_bytes / depth : 0;
  const auto slice_at = [&](std::int64_t item, std::size_t k) {
    return x.data() + (item * x.strides()[0]) + (indexes[k] * x.strides()[axis]);
  };
  parallel_for(x.dim(0), grain, [=, &x, &out](std::int64_t begin, std::int64_t end) {
    Matcher<Key> matcher(rows, columns);
    for (std::int64_t item = begin; item < end; ++item) {
      std::byte* mask = out.data() + (item * mask_bytes);
      for (std::size_t k = 0; k < indexes.size(); ++k) {
        const std::byte* next =
            k + 1 < indexes.size() ? slice_at(item, k + 1) : slice_at((item + 1) % x.dim(0), 0);
        const Key* holders = matcher.match(
            {slice_at(item, k), x.dtype(), rows, columns, stride_of(x, down), stride_of(x, across)},
            {mask, k == 0 ? mask_bytes : 0}, {next, slice_bytes});
        if (k == 0) std::memset(mask, 0, mask_bytes);
        for (std::int64_t layer = 0; layer < depth; ++layer) {
          Bits* cells = reinterpret_cast<Bits*>(mask) + (layer * depth_step);
          for (std::int64_t column = 0; column < columns; ++column) {
            if (holders[column] == rows) continue;
            cells[(holders[column] * row_step) + (column * column_step)] = picked;
          }
        }
      }
    }
  });
}

}  // namespace

void CpuBackend::focus(const ConstView& x, int axis, Ids indexes, const View& out) const {
  if (x.dtype() == DType::kFloat64) {
    focus_items<std::int64_t, std::uint64_t>(x, axis, indexes, out);
  } else if (x.dtype() == DType::kFloat32) {
    focus_items<std::int32_t, std::uint32_t>(x, axis, indexes, out);
  } else {
    focus_items<std::int32_t, std::uint16_t>(x, axis, indexes, out);
  }
}

}  // namespace hotrow::cpu
