// Splits the gradients of a step among threads, so that each row has one owner, who meets its
// addends in their given order. That gives the same bits at any thread count, with no sort.
#pragma once

#include <functional>

#include "backend/cpu/backend.h"

namespace hotrow::cpu {

/// A gradient, whose ids are below `height`.
struct TableGradient {
  const RowAddends* gradient;
  std::int64_t height;
};

/// Takes some rows of table number `table`, in no particular order.
using RowVisitor = std::function<void(std::size_t table, const Groups& groups,
                                      const Addends& addends, int worker)>;

/// About the bytes that a gradient's rows cost.
inline std::int64_t cost_of(const RowAddends& gradient) {
  const std::int64_t row_bytes = gradient.addends.width * size_of(gradient.addends.dtype);
  return std::ssize(gradient.ids) * std::max(row_bytes, 2 * kCacheLine);
}

/// How many threads these gradients deserve.
int workers_for(std::span<const TableGradient> tables);

/// Hands each row that a gradient names to `visit`, once. A small table is one task. The ids of a
/// large one are first dealt into buckets, each of which is a task. A hot row may come as its sum.
void visit_rows(std::span<const TableGradient> tables, int workers, const RowVisitor& visit);

}  // namespace hotrow::cpu
