// Sums of the addends of each row: into the rows of a table, or into a list.
#include "backend/cuda/run_sums.cuh"

namespace hotrow::cuda {
namespace {

/// Where a table's sums go. A list has `rows`, and starts at the run of rank `first_rank`.
struct SumTarget {
  std::byte* data;
  DType dtype;
  bool adds = false;
  std::int64_t height = 0;  ///< Of a slab
  std::int64_t* rows = nullptr;
  double* counts = nullptr;
  std::int64_t first_rank = 0;
};

/// `kWhole` also promises that the targets are of the addends' type.
template <class T, bool kWhole>
struct SumRuns {
  static constexpr int kColumns = kPackColumns<T>;
  using Real = Sum<T>;

  List<SumTarget> targets;
  RunSums<T, kColumns, kWhole> sums;
  const std::uint32_t* ranks;  ///< For lists

  HOTROW_INLINE const RowGroups& groups() const { return sums.groups; }

  __device__ void operator()(const Run& run, Team team, std::int64_t slab) const {
    const SumTarget& target = targets[run.table];
    const std::int64_t width = groups().tables[run.table].width;
    std::int64_t row = (slab * target.height) + run.row;
    if (ranks != nullptr) {
      row = ranks[run.begin] - target.first_rank;
      if (team.lane == 0) target.rows[row] = run.row;
      if (team.lane == 0 && target.counts != nullptr) target.counts[row] = run.end - run.begin;
    }
    for (std::int64_t column = team.lane * kColumns; column < width;
         column += team.size * kColumns) {
      const std::int64_t at = (row * width) + column;
      Pack<Real, kColumns> values{};
      if (target.adds) {
        values =
            widen(load<kColumns, kWhole>(reinterpret_cast<T*>(target.data) + at, width - column));
      }
      values = sums(run, column, values, slab);
      const auto write = [&](auto stored) {
        using Stored = decltype(stored);
        store<kWhole>(reinterpret_cast<Stored*>(target.data) + at, narrow<Stored>(values),
                      width - column);
      };
      // Given a choice of types, nvcc splits the stores.
      kWhole ? write(T{}) : with_stored<T>(target.dtype, write);
    }
  }
};

void sum_runs(const CudaBackend& device, std::span<const TableGradient> gradients,
              const RowGroups& groups, std::span<const SumTarget> listed,
              const std::uint32_t* ranks, std::int64_t slabs) {
  const auto run = [&](auto addend, auto whole) {
    using Body = SumRuns<decltype(addend), decltype(whole)::value>;
    for_each_run(device, Body{{device, listed}, {device, groups, slabs}, ranks}, slabs);
  };
  // Integers are added unsigned, so that they wrap as NumPy's do.
  const DType dtype = gradients.front().gradient.addends.dtype;
  if (dtype == DType::kInt32) return run(std::uint32_t{}, std::false_type{});
  if (dtype == DType::kInt64) return run(std::uint64_t{}, std::false_type{});
  if (dtype == DType::kFloat64) return run(double{}, std::false_type{});
  bool whole = true;
  for (std::size_t t = 0; t < gradients.size(); ++t) {
    whole = whole && listed[t].dtype == dtype && are_aligned(16, listed[t].data) &&
            has_whole_packs(gradients[t].gradient, static_cast<int>(16 / size_of(dtype)));
  }
  visit_flag(whole, [&](auto flag) {
    if (dtype == DType::kFloat32) return run(float{}, flag);
    dtype == DType::kFloat16 ? run(Float16{}, flag) : run(BFloat16{}, flag);
  });
}

/// Memory to be cleared, by the blocks from `first_block` on.
struct Region {
  std::uint8_t* data;
  std::int64_t bytes;
  std::int64_t first_block;
};

struct ClearRegions {
  static constexpr std::int64_t kBlockBytes = 64 << 10;
  List<Region> regions;

  __device__ void operator()(std::int64_t block) const {
    const auto is_before = [&](std::int64_t n) { return regions[n].first_block <= block; };
    const Region own = regions[partition_point(1, regions.size, is_before) - 1];
    const std::int64_t first = (block - own.first_block) * kBlockBytes;
    for (std::int64_t at = first + (threadIdx.x * std::int64_t{16});
         at < first + kBlockBytes && at < own.bytes; at += kBlockThreads * 16) {
      store<false>(own.data + at, Pack<std::uint8_t, 16>{}, own.bytes - at);
    }
  }
};

void clear_targets(const CudaBackend& device, std::span<const TableSum> tables) {
  std::vector<Region> regions;
  std::int64_t blocks = 0;
  for (const auto& [target, gradient, start] : tables) {
    if (start != Start::kUnset) continue;
    regions.push_back({reinterpret_cast<std::uint8_t*>(target.data), target.bytes(), blocks});
    blocks += divide_up(target.bytes(), ClearRegions::kBlockBytes);
  }
  if (blocks > 0) for_each_block(device, blocks, ClearRegions{{device, regions}});
}

}  // namespace

void CudaBackend::sum_rows(std::span<const TableSum> tables) const {
  std::vector<TableGradient> gradients;
  std::vector<SumTarget> listed;
  for (const auto& [target, gradient, start] : tables) {
    if (gradient.ids.empty() || target.bytes() == 0) continue;
    gradients.push_back({gradient, target.size});
    listed.push_back({target.data, target.dtype, start == Start::kTarget, target.size});
  }
  if (gradients.empty()) return clear_targets(*this, tables);
  const RowGroups groups(*this, gradients);  // It may refuse, so comes before any write
  clear_targets(*this, tables);
  sum_runs(*this, gradients, groups, listed, nullptr, tables.front().target.outer);
}

void CudaBackend::merge_rows(std::span<TableMerge> tables) const {
  if (tables.empty()) return;
  std::vector<TableGradient> gradients;
  for (const TableMerge& job : tables) gradients.push_back({job.gradient, job.height});
  const RowGroups groups(*this, gradients);
  const std::uint32_t* ranks = rank_runs(*this, groups);
  const std::vector<std::int64_t> firsts = first_ranks(*this, groups, ranks);
  std::vector<SumTarget> listed;
  for (TableMerge& job : tables) {
    const std::int64_t first = firsts[listed.size()];
    job.size = firsts[listed.size() + 1] - first;
    const Merged out = job.out(job.size);
    listed.push_back({.data = out.sums,
                      .dtype = out.dtype,
                      .rows = out.rows,
                      .counts = out.counts,
                      .first_rank = first});
  }
  sum_runs(*this, gradients, groups, listed, ranks, 1);
}

}  // namespace hotrow::cuda
