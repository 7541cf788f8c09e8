#include "backend/cpu/kernels/group_sum.h"

namespace hotrow::cpu::HOTROW_ISA {
namespace {

template <class T, class Out>
[[gnu::noinline, gnu::flatten]] void sum_typed(const Groups& groups, std::int64_t first,
                                               std::int64_t last, const Terms& terms, SumInto into,
                                               std::byte* out) {
  const GroupSum<T> sum(groups, terms);
  const std::int64_t* rows = groups.rows;
  const std::int64_t width = terms.width;
  const std::int64_t ahead = look_ahead(width * sizeof(Out));
  auto* target = reinterpret_cast<Out*>(out);
  const auto row_of = [&](std::int64_t group) {
    return target + ((into == SumInto::kList ? group : rows[group]) * width);
  };
  for (std::int64_t group = first; group < last; ++group) {
    if (group + ahead < last) prefetch_row(row_of(group + ahead), width * sizeof(Out));
    sum(group, row_of(group), into == SumInto::kAddToRows);
  }
}

}  // namespace

void sum_groups(const Groups& groups, std::int64_t first, std::int64_t last, const Terms& terms,
                SumInto into, std::byte* out, DType out_type) {
  const auto run = [&]<class Out>(Out) {
    if (terms.dtype == out_type) {
      sum_typed<Out, Out>(groups, first, last, terms, into, out);
    } else {
      sum_typed<Sum<Out>, Out>(groups, first, last, terms, into, out);
    }
  };
  // Integers are added unsigned, so that they wrap as NumPy's do.
  if (terms.dtype == DType::kInt32) {
    run(std::uint32_t{});
  } else if (terms.dtype == DType::kInt64) {
    run(std::uint64_t{});
  } else {
    visit_float(out_type, run);
  }
}

}  // namespace hotrow::cpu::HOTROW_ISA
