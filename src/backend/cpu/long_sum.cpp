#include "backend/cpu/long_sum.h"

#include <array>
#include <numeric>

namespace hotrow::cpu {

LongSum::LongSum(const Addends& addends, std::int64_t row, std::int64_t count)
    : addends_(addends),
      row_(row),
      count_(count),
      sums_(pieces() * addends.width * size_of(addends.dtype)),
      times_(pieces()),
      unfinished_(pieces()) {}

bool LongSum::sum_piece(std::int64_t piece, Groups listed) {
  const auto sum_groups = kernels().sum_groups;
  const std::int64_t row_bytes = addends_.width * size_of(addends_.dtype);
  const std::array<std::int64_t, 2> bounds{0, size_of_piece(piece)};
  listed.starts = bounds.data();
  listed.count = 1;
  sum_groups(listed, 0, 1, addends_, SumInto::kList, sums_.data() + (piece * row_bytes),
             addends_.dtype);
  times_[piece] = listed.ids_in(0, addends_.times);
  if (unfinished_.fetch_sub(1, std::memory_order_acq_rel) > 1) return false;

  Addends later = total();
  for (std::int64_t next = 1; next < pieces(); ++next) {
    later.data += row_bytes;
    Groups first_row = group();
    first_row.rows = first_row.starts;
    sum_groups(first_row, 0, 1, later, SumInto::kAddToRows, sums_.data(), addends_.dtype);
    times_[0] += times_[next];
  }
  return true;
}

Groups LongSum::group() const {
  static constexpr std::array<std::int64_t, 2> kBounds{0, 1};
  static constexpr std::uint64_t kPosition = 0;
  return {.rows = &row_, .starts = kBounds.data(), .entries = &kPosition, .count = 1};
}

Addends LongSum::total() const {
  return {.data = sums_.data(),
          .dtype = addends_.dtype,
          .width = addends_.width,
          .times = times_.data()};
}

}  // namespace hotrow::cpu
