#include "backend/cpu/kernels/kernels.h"

namespace hotrow::cpu::HOTROW_ISA {

const Kernels kKernels{
    .convert = convert,
    .all_below = all_below,
    .largest_magnitude = largest_magnitude,
    .count_runs = count_runs,
    .list_runs = list_runs,
    .gather = gather,
    .sum_groups = sum_groups,
    .update_groups = update_groups,
    .count_rows = count_rows,
    .encode_ngrams = encode_ngrams,
    .match_slice = match_slice,
};

}  // namespace hotrow::cpu::HOTROW_ISA
