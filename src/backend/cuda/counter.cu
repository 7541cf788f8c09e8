#include "backend/cuda/group.cuh"
#include "common/decay.h"

namespace hotrow::cuda {
namespace {

struct CountRows {
  RowGroups groups;
  std::int64_t* prev_iter;
  double* counter;
  std::int64_t iteration;
  double halflife;

  __device__ void operator()(std::int64_t entry) const {
    if (!groups.starts_run(entry)) return;
    const Run run = groups.run_from(static_cast<std::uint32_t>(entry));
    touch(counter[run.row], prev_iter[run.row], iteration, halflife, run.end - run.begin);
  }
};

}  // namespace

void CudaBackend::count_rows(const View& prev_iter, const View& counter, Ids ids,
                             std::int64_t iteration, double halflife) const {
  const RowAddends listed{ids};
  const TableGradient table{listed, counter.size()};
  for_each(*this, std::ssize(ids),
           CountRows{{*this, {&table, 1}},
                     prev_iter.as<std::int64_t>(),
                     counter.as<double>(),
                     iteration,
                     halflife});
}

}  // namespace hotrow::cuda
