#include "tables/vocabulary/eviction_queue.h"

#include <algorithm>
#include <cmath>
#include <functional>
#include <limits>

namespace hotrow {
namespace {

std::size_t coldest_eighth(std::size_t rows) { return (rows / 8) + 16; }

}  // namespace

void EvictionQueue::reserve(std::int64_t rows, std::int64_t keys) {
  heap_.reserve(std::max(2 * coldest_eighth(rows), heap_.size() + in_use_.size()));
  in_use_.reserve(std::max<std::size_t>(in_use_.size() + 1, std::min(rows, keys)));
}

EvictionQueue::Entry EvictionQueue::entry_of(std::span<const KeyRow> rows, std::int64_t row) const {
  const KeyRow& own = rows[row];
  // The logarithm of the count, as if it had been taken at step 0.
  const double heat = std::isinf(halflife_)
                          ? own.count
                          : std::log2(own.count) + (static_cast<double>(own.last) / halflife_);
  return {heat, own.last, row};
}

void EvictionQueue::push_if_cold(const Entry& entry) {
  if (entry > ceiling_) return;
  heap_.push_back(entry);
  std::ranges::push_heap(heap_, std::greater{});
}

std::int64_t EvictionQueue::pop() {
  const std::int64_t row = heap_.front().row;
  std::ranges::pop_heap(heap_, std::greater{});
  heap_.pop_back();
  return row;
}

/// Keeps the coldest eighth, in a buffer of twice that.
void EvictionQueue::rebuild(std::span<const KeyRow> rows) {
  const std::size_t wanted = coldest_eighth(rows.size());
  const auto trim = [&] {
    std::nth_element(heap_.begin(), heap_.begin() + static_cast<std::ptrdiff_t>(wanted) - 1,
                     heap_.end());
    heap_.resize(wanted);
    ceiling_ = heap_.back();
  };
  in_use_.clear();
  ceiling_ = {std::numeric_limits<double>::infinity(), std::numeric_limits<std::int64_t>::max(), 0};
  for (std::int64_t row = 1; row < std::ssize(rows); ++row) {
    if (rows[row].last == step_) {
      in_use_.push_back(row);
    } else if (const Entry entry = entry_of(rows, row); entry <= ceiling_) {
      heap_.push_back(entry);
      if (heap_.size() == 2 * wanted) trim();
    }
  }
  if (heap_.size() > wanted) trim();
  std::ranges::make_heap(heap_, std::greater{});
}

std::int64_t EvictionQueue::coldest(std::span<const KeyRow> rows, std::int64_t step) {
  if (step != step_) {
    // The last answer may have gone to a colder key, so its entry is no lower bound.
    if (!heap_.empty()) in_use_.push_back(pop());
    for (const std::int64_t row : in_use_) push_if_cold(entry_of(rows, row));
    in_use_.clear();
    step_ = step;
  }
  while (true) {
    if (heap_.empty()) rebuild(rows);
    if (heap_.empty()) return 0;
    const Entry top = heap_.front();
    const std::int64_t last = rows[top.row].last;
    if (last == top.last && last != step) return top.row;
    pop();
    if (last == step) {
      in_use_.push_back(top.row);
    } else {
      push_if_cold(entry_of(rows, top.row));
    }
  }
}

}  // namespace hotrow
