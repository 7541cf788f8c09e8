#include "backend/cpu/group.h"

namespace hotrow::cpu {

void CpuBackend::update_rows(const View& table, Ids ids, std::int64_t skip, const Terms& terms,
                             const Update& update) const {
  if (ids.empty() || terms.width == 0) return;
  const RowGroups grouped(ids, table.dim(0), skip);
  const auto kernel = kernels().update_groups;
  const std::int64_t row_bytes = terms.width * size_of(terms.dtype);
  const int workers = worker_count(std::ssize(ids), row_grain(row_bytes) / 2);
  // A spare line keeps the threads' scratch apart under the adjacent-line prefetcher.
  const std::int64_t pitch = round_up(row_bytes, kCacheLine) + (2 * kCacheLine);
  const Buffer sums(pitch * workers);
  grouped.for_each_range(workers, [&](auto first, auto last, int worker) {
    kernel(grouped.groups(), first, last, terms, update, table.data(), table.dtype(),
           sums.data() + (worker * pitch));
  });
}

}  // namespace hotrow::cpu
