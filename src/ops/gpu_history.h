// The history of tables on a GPU, under a rule that moves idle rows.
#pragma once

#include "backend/backend.h"
#include "ops/history.h"

namespace hotrow {

/// One history for all tables that step together. The host works it out, and each step sends what
/// changed to a copy on the GPU, without waiting. That copy has its full size from the start, so
/// that no step allocates.
class GpuHistory {
 public:
  /// The tables that it belongs to, whose `gaps` it keeps up to date.
  using Followers = std::span<StampedRows* const>;

  [[nodiscard]] static std::int64_t bytes() { return sizeof(Copy); }

  /// `memory` is so many bytes on the GPU. `coasts` as for `History`.
  GpuHistory(Memory memory, bool coasts) : own_(coasts), copy_(std::move(memory)) {}

  /// Before a step's call takes any scratch. `count_step` then needs no memory.
  void reserve_step(const Backend& gpu);
  /// After a step that did `idle` to the rows that it did not update. When the history is full,
  /// all rows catch up and it starts afresh.
  void count_step(const Backend& gpu, const IdleStep& idle, Followers tables);

 private:
  static constexpr std::int32_t kMostSteps = UINT16_MAX;
  struct Copy {
    Gap gaps[kMostSteps];
    RowMap blocks[(kMostSteps / Gaps::kBlock) + 1];
    IdleStep steps[kMostSteps];
  };

  [[nodiscard]] Copy* copy() const { return reinterpret_cast<Copy*>(copy_.get()); }

  History own_;
  Memory copy_;
};

}  // namespace hotrow
