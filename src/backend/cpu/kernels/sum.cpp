#include "backend/cpu/kernels/group_sum.h"

namespace hotrow::cpu::HOTROW_ISA {
namespace {

template <class T>
[[gnu::flatten]] void sum_typed(const Groups& groups, std::int64_t first, std::int64_t last,
                                const Terms& terms, SumInto into, std::byte* out) {
  const GroupSum<T> sum(groups, terms);
  const std::int64_t* rows = groups.rows;
  const std::int64_t width = terms.width;
  const std::int64_t ahead = look_ahead(width * sizeof(T));
  auto* target = reinterpret_cast<T*>(out);
  for (std::int64_t group = first; group < last; ++group) {
    if (into != SumInto::kList && group + ahead < last) {
      prefetch_row(target + (rows[group + ahead] * width), width * sizeof(T));
    }
    const std::int64_t row = into == SumInto::kList ? group : rows[group];
    sum(group, target + (row * width), into == SumInto::kAddToRows);
  }
}

}  // namespace

void sum_groups(const Groups& groups, std::int64_t first, std::int64_t last, const Terms& terms,
                SumInto into, std::byte* out) {
  const auto run = [&]<class T>(T) { sum_typed<T>(groups, first, last, terms, into, out); };
  // Integers are added unsigned, so that they wrap as NumPy's do.
  if (terms.dtype == DType::kInt32) {
    run(std::uint32_t{});
  } else if (terms.dtype == DType::kInt64) {
    run(std::uint64_t{});
  } else {
    visit_float(terms.dtype, run);
  }
}

}  // namespace hotrow::cpu::HOTROW_ISA
