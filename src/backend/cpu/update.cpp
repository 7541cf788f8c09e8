#include <vector>

#include "backend/cpu/group.h"

namespace hotrow::cpu {
namespace {

std::int64_t row_bytes_of(const TableUpdate& job) {
  return job.gradient.terms.width * size_of(job.gradient.terms.dtype);
}

std::int64_t cost_of(const TableUpdate& job) {
  return std::ssize(job.gradient.ids) * std::max(row_bytes_of(job), 2 * kCacheLine);
}

void update_one(const TableUpdate& job) {
  if (job.gradient.ids.empty() || job.gradient.terms.width == 0) return;
  const RowGroups grouped(job.gradient, job.height);
  const auto kernel = kernels().update_groups;
  const int workers = worker_count(cost_of(job), kGrainBytes);
  // Spare lines keep the threads' scratch apart under the adjacent-line prefetcher.
  const std::int64_t pitch =
      round_up(row_bytes_of(job) * std::min(kMostRowsAhead, grouped.groups().count), kCacheLine) +
      (2 * kCacheLine);
  const Buffer sums(pitch * workers);
  grouped.for_each_range(workers, [&](auto first, auto last, int worker) {
    kernel(grouped.groups(), first, last, job.gradient.terms, job.update, job.weights, job.dtype,
           sums.data() + (worker * pitch));
  });
}

}  // namespace

// A table with much of the work is split among the threads. The others go to one thread each,
// which spares them the waits between the steps of the sort.
void CpuBackend::update_rows(std::span<const TableUpdate> tables) const {
  std::int64_t total = 0;
  for (const TableUpdate& job : tables) total += cost_of(job);
  const int workers = worker_count(total, kGrainBytes);
  std::vector<const TableUpdate*> small;
  for (const TableUpdate& job : tables) {
    if (cost_of(job) * 3 * workers > total) {
      update_one(job);
    } else {
      small.push_back(&job);
    }
  }
  parallel_tasks(std::ssize(small), workers, [&](std::int64_t i, int) { update_one(*small[i]); });
}

void CpuBackend::start_rows(const FreshRows& fresh, const std::int64_t* ids, std::int64_t first,
                            std::int64_t count) const {
  const auto kernel = kernels().start_row;
  parallel_for(count, row_grain(fresh.width * size_of(fresh.dtype)), [&](auto begin, auto end) {
    for (auto i = begin; i < end; ++i) kernel(fresh, ids != nullptr ? ids[i] : first + i);
  });
}

}  // namespace hotrow::cpu
