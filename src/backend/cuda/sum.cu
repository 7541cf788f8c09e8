#include "backend/cuda/run_sums.cuh"

namespace hotrow::cuda {
namespace {

template <class T, int N>
struct SumRows {
  RunSums<T, N> sums;
  Slabs target;
  std::int64_t width;
  Start start;

  __device__ void operator()(std::int64_t item, Team team) const {
    const std::int64_t count = sums.groups.sorted.count;
    const std::int64_t slab = item < count ? 0 : item / count;
    const std::int64_t entry = item - (slab * count);
    if (!sums.groups.starts_run(entry)) return;
    const Run run = sums.groups.run_from(entry);
    const std::int64_t row = ((slab * target.size) + run.row) * width;
    for (std::int64_t column = team.lane * N; column < width; column += team.size * N) {
      Pack<Sum<T>, N> first{};
      if (start == Start::kTarget) first = load<Sum<T>, N>(target.data, target.dtype, row + column);
      store(target.data, target.dtype, row + column, sums(run, column, first, slab));
    }
  }
};

template <class T, int N>
struct MergeRows {
  RunSums<T, N> sums;
  const std::uint32_t* starts;
  Merged out;
  std::int64_t width;

  __device__ void operator()(std::int64_t item, Team team) const {
    const Run run = sums.groups.run_from(starts[item]);
    if (team.lane == 0) {
      out.rows[item] = run.row;
      if (out.counts != nullptr) out.counts[item] = static_cast<double>(run.end - run.begin);
    }
    for (std::int64_t column = team.lane * N; column < width; column += team.size * N) {
      store(out.sums, out.dtype, (item * width) + column, sums(run, column));
    }
  }
};

/// Calls `body(T{}, columns)`. Integers are added unsigned, so that they wrap as NumPy's do.
template <class Body>
void visit_terms(DType dtype, bool wide, const Body& body) {
  visit_width(wide, [&](auto columns) {
    if (dtype == DType::kInt32) return body(std::uint32_t{}, columns);
    if (dtype == DType::kInt64) return body(std::uint64_t{}, columns);
    visit_float(dtype, [&](auto stored) { body(stored, columns); });
  });
}

/// The tables share their ids.
void merge_together(const CudaBackend& device, std::span<TableMerge> tables) {
  const RowGroups groups = group_ids_of(device, tables);
  const RunStarts starts(device, groups);
  std::vector<Merged> outs;
  std::int64_t widest = 0;
  bool wide = true;
  for (TableMerge& job : tables) {
    job.size = starts.bounds[outs.size() + 1] - starts.bounds[outs.size()];
    const Merged& out = outs.emplace_back(job.out(job.size));
    widest = std::max(widest, job.gradient.terms.width);
    wide = wide && terms_suit_packs(job.gradient.terms) && suit_packs(size_of(out.dtype), out.sums);
  }
  const Terms& terms = tables.front().gradient.terms;
  visit_terms(terms.dtype, wide, [&](auto stored, auto columns) {
    using T = decltype(stored);
    constexpr int kColumns = decltype(columns)::value;
    const RunSums<T, kColumns> sums(device, groups, terms, widest);
    for (std::size_t t = 0; t < tables.size(); ++t) {
      const std::int64_t width = tables[t].gradient.terms.width;
      for_each_team(
          device, tables[t].size, width / kColumns,
          MergeRows<T, kColumns>{sums, starts.entries + starts.bounds[t], outs[t], width});
    }
  });
}

}  // namespace

void CudaBackend::sum_rows(const Slabs& target, const RowTerms& gradient, Start start) const {
  const Terms& terms = gradient.terms;
  if (gradient.ids.empty() || terms.width == 0 || target.outer == 0) return;
  const IdRange range{gradient.first_id, target.size, terms.width};
  const RowGroups groups(*this, gradient.ids, {&range, 1}, gradient.skip);
  const bool wide = terms_suit_packs(terms) && suit_packs(size_of(target.dtype), target.data);
  visit_terms(terms.dtype, wide, [&](auto stored, auto columns) {
    using T = decltype(stored);
    constexpr int kColumns = decltype(columns)::value;
    const RunSums<T, kColumns> sums(*this, groups, terms, terms.width, target.outer);
    for_each_team(*this, target.outer * groups.sorted.count, terms.width / kColumns,
                  SumRows<T, kColumns>{sums, target, terms.width, start});
  });
}

void CudaBackend::merge_rows(std::span<TableMerge> tables) const {
  while (!tables.empty()) {
    const std::size_t count = sharing_ids(tables);
    merge_together(*this, tables.first(count));
    tables = tables.subspan(count);
  }
}

}  // namespace hotrow::cuda
