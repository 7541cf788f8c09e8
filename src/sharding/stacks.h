// Stacks: tables that ranks exchange as one, so that a step's cost does not grow with their number.
// Row `id` of a table belongs to rank `id % ranks`, where it is row `first_row + id / ranks` of its
// stack.
#pragma once

#include "sharding/routes.h"

namespace hotrow {

struct StackedTable {
  std::int64_t stack;
  std::int64_t first_row;
  std::int64_t padding = kNoId;
};

struct StackRoute : Route {
  /// The one place that the padding ids of all its tables are given. Their counts are 0.
  std::int64_t padding_place = kNoId;
};

/// The rows that a batch must ask of each rank, for each stack. Feature `f` reads table
/// `features[f]` with the checked ids from `bounds[f]` to `bounds[f + 1]`. `places` receives each
/// id's place in its stack's route.
std::vector<StackRoute> route_rows(Ids ids, Ids features, Ids bounds,
                                   std::span<const StackedTable> tables, std::int64_t ranks,
                                   std::int64_t* places);

/// Copies these rows of a stack to `out`. The tables' `first_rows` rise from 0.
void gather_from_stack(std::span<const ConstView> tables, Ids first_rows, Ids rows,
                       const View& out);

}  // namespace hotrow
