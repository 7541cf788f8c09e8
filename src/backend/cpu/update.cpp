#include <limits>
#include <vector>

#include "backend/cpu/row_tasks.h"
#include "runtime/parallel.h"

namespace hotrow::cpu {
namespace {

std::int64_t row_bytes_of(const TableUpdate& job) {
  return job.gradient.addends.width * size_of(job.gradient.addends.dtype);
}

/// Finite addends can still add up to infinity.
void check_sums(const Backend& device, const TableUpdate& job) {
  const Addends& addends = job.gradient.addends;
  const auto count = std::ssize(job.gradient.ids);
  const double limit = addends.dtype == DType::kFloat64 ? std::numeric_limits<double>::max()
                                                        : std::numeric_limits<float>::max();
  if (job.largest_sum() < limit / 2) return;
  const Scratch<std::int64_t> rows(count);
  const Buffer sums(Shape{count, row_bytes_of(job)}.size());
  TableMerge merge{job.gradient, job.height, always({rows.data(), sums.data(), addends.dtype})};
  device.merge_rows({&merge, 1});
  const ConstView merged(sums.data(), addends.dtype, {merge.size, addends.width});
  if (const std::int64_t at = find_above(merged, limit); at < merged.size()) {
    raise({job.op, {}, merged.shape()},
          {Fault::Kind::kSum, rows[at / addends.width], 8 * size_of(addends.dtype)});
  }
}

void update_together(std::span<const TableUpdate> jobs) {
  std::vector<TableGradient> gradients;
  std::vector<Update> updates;
  gradients.reserve(jobs.size());
  updates.reserve(jobs.size());
  std::int64_t strip_bytes = 0;
  for (const TableUpdate& job : jobs) {
    gradients.push_back({&job.gradient, job.height});
    updates.push_back(job.guarded_update());
    const auto rows = std::min<std::int64_t>(kMostRowsAhead, std::ssize(job.gradient.ids));
    strip_bytes = std::max(strip_bytes, rows * row_bytes_of(job));
  }
  const int workers = workers_for(gradients);
  // Spare lines keep the threads' scratch apart under the adjacent-line prefetcher.
  const std::int64_t pitch = round_up(strip_bytes, kCacheLine) + (2 * kCacheLine);
  const Buffer sums(pitch * workers);
  const auto kernel = kernels().update_groups;
  visit_rows(gradients, workers, [&](auto table, auto& groups, auto& addends, int worker) {
    kernel(groups, addends, updates[table], jobs[table].weights, jobs[table].dtype,
           sums.data() + (worker * pitch));
  });
}

}  // namespace

void CpuBackend::update_rows(std::span<const TableUpdate> tables) const {
  for (const TableUpdate& job : tables) check_sums(*this, job);
  if (!share_memory(tables)) return update_together(tables);
  for (const TableUpdate& job : tables) update_together({&job, 1});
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
