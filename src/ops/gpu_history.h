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
  /// `coasts` as for `History`.
  GpuHistory(const Backend& gpu, bool coasts);

  /// Before a step's call takes any scratch. `add` then needs no memory.
  void reserve_step(const Backend& gpu);
  void add(const Backend& gpu, const IdleStep& step);

  /// Whether all rows must catch up, and the history be cleared, before another step.
  [[nodiscard]] bool is_full() const { return own_.now() == kMostSteps || own_.must_clear(); }
  void clear() { own_.clear(); }

  /// On the GPU.
  [[nodiscard]] Gaps gaps() const;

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
