#include <limits>
#include <vector>

#include "backend/cpu/group.h"

namespace hotrow::cpu {
namespace {

std::int64_t row_bytes_of(const TableUpdate& job) {
  return job.gradient.terms.width * size_of(job.gradient.terms.dtype);
}

/// Finite terms can still add up to infinity.
void check_sums(const Backend& device, const TableUpdate& job) {
  const Terms& terms = job.gradient.terms;
  const auto count = std::ssize(job.gradient.ids);
  const double limit = terms.dtype == DType::kFloat64 ? std::numeric_limits<double>::max()
                                                      : std::numeric_limits<float>::max();
  if (job.largest_sum() < limit / 2) return;
  const Scratch<std::int64_t> rows(count);
  const Buffer sums(Shape{count, row_bytes_of(job)}.size());
  TableMerge merge{job.gradient, job.height, always({rows.data(), sums.data(), terms.dtype})};
  device.merge_rows({&merge, 1});
  const ConstView merged(sums.data(), terms.dtype, {merge.size, terms.width});
  if (const std::int64_t at = find_above(merged, limit); at < merged.size()) {
    raise({job.op, {}, merged.shape()},
          {Fault::Kind::kSum, rows[at / terms.width], 8 * size_of(terms.dtype)});
  }
}

void update_one(const TableUpdate& job) {
  if (job.gradient.ids.empty() || job.gradient.terms.width == 0) return;
  const RowGroups grouped(job.gradient, job.height);
  const auto kernel = kernels().update_groups;
  const Update update = job.guarded_update();
  const int workers = worker_count(cost_of(job.gradient), kGrainBytes);
  // Spare lines keep the threads' scratch apart under the adjacent-line prefetcher.
  const std::int64_t pitch =
      round_up(row_bytes_of(job) * std::min(kMostRowsAhead, grouped.groups().count), kCacheLine) +
      (2 * kCacheLine);
  const Buffer sums(pitch * workers);
  grouped.for_each_range(workers, [&](auto first, auto last, int worker) {
    kernel(grouped.groups(), first, last, job.gradient.terms, update, job.weights, job.dtype,
           sums.data() + (worker * pitch));
  });
}

}  // namespace

void CpuBackend::update_rows(std::span<const TableUpdate> tables) const {
  for (const TableUpdate& job : tables) check_sums(*this, job);
  if (share_memory(tables)) {
    std::ranges::for_each(tables, update_one);
  } else {
    for_each_table(tables, update_one);
  }
}

void CpuBackend::start_rows(const FreshRows& fresh, const std::int64_t* ids, std::int64_t first,
                            std::int64_t count) const {
  const auto kernel = kernels().start_row;
  parallel_for(count, row_grain(fresh.width * size_of(fresh.dtype)), [&](auto begin, auto end) {
    for (auto i = begin; i < end; ++i) kernel(fresh, ids != nullptr ? ids[i] : first + i);
  });
}

}  // namespace hotrow::cpu

void hotrow::catch_up_on_host(const MovingRows& table, const Gaps& gaps, const std::int64_t* rows,
                              const std::uint16_t* stamps, std::int64_t count) {
  const auto kernel = cpu::kernels().catch_up;
  const std::int64_t row_bytes = table.width * (size_of(table.dtype) + 8);
  parallel_for(count, cpu::row_grain(row_bytes),
               [&](auto begin, auto end) { kernel(table, gaps, rows, stamps, begin, end); });
}
