#include "backend/cpu/kernels/kernels.h"

namespace hotrow::cpu::HOTROW_ISA {

const Kernels kKernels{
    .convert = convert,
    .all_below = all_below,
    .never_falls = never_falls,
    .largest_magnitude = largest_magnitude,
    .count_runs = count_runs,
    .list_runs = list_runs,
    .stream_zeros = stream_zeros,
    .gather = gather,
    .add_rows = add_rows,
    .sum_groups = sum_groups,
    .update_groups = update_groups,
    .catch_up = catch_up,
    .start_row = start_row,
    .pool_bags = pool_bags,
    .find_winners = find_winners,
    .dot_bags = dot_bags,
    .pack_row = pack_row,
    .count_rows = count_rows,
    .encode_ngrams = encode_ngrams,
    .hash_ngrams = hash_ngrams,
    .match_slice = match_slice,
};

}  // namespace hotrow::cpu::HOTROW_ISA
