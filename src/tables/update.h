// Training on arrays that the caller owns: what `Tables` and the PyTorch layers are built on.
#pragma once

#include "hotrow/optimizer.h"
#include "ops/bag_batch.h"
#include "ops/stale_rows.h"

namespace hotrow {

/// A table and its optimiser's state. Without a half-life `counter` and `prev_iter` are empty.
struct TableState {
  View weights;
  View moments;
  View counter;
  View prev_iter;
  /// On a GPU, the steps so far. Counted there, they also advance when a CUDA graph is replayed.
  std::int64_t* steps = nullptr;
  StaleRows* stale = nullptr;                 ///< For a rule that moves idle rows
  std::optional<View> second_moments = {};    ///< The second of two may lie apart
  const std::uint64_t* noise_keys = nullptr;  ///< As in `Update`
  const StampedRows* stamped = nullptr;       ///< On a GPU, in place of `stale`
};

/// An `Optimizer` that was checked, and the rule that it names.
class CheckedOptimizer {
 public:
  CheckedOptimizer(const Checks& check, Optimizer settings);

  [[nodiscard]] const Optimizer& settings() const { return settings_; }
  /// The moments of a row of `width` weights.
  [[nodiscard]] std::int64_t moment_width(std::int64_t width) const;

  [[nodiscard]] bool moves_idle_rows() const;
  /// For a rule that does: a record of which rows are stale, which has yet to `follow` its table.
  [[nodiscard]] std::unique_ptr<StaleRows> new_stale_rows() const;
  /// For such a rule: whether its idle rows coast, as `History` has it.
  [[nodiscard]] bool coasts() const { return moment_width(1) == 2; }
  /// What step number `step` does to them.
  [[nodiscard]] IdleStep idle(std::int64_t step) const;
  /// Checks a table's state, and returns what `StaleRows` must follow.
  [[nodiscard]] MovingRows moving_rows(const Checks& check, const TableState& table) const;

  /// Checks a table's state, and settles all but the gradient. `step` counts from 1; `seed` is the
  /// table's own.
  [[nodiscard]] TableUpdate update(const Checks& check, const TableState& table, std::int64_t step,
                                   std::uint64_t seed) const;

 private:
  Optimizer settings_;
  int rule_ = 0;
  Step<double> step_;
};

struct Clock {
  std::int64_t step;   ///< From 1; unused for a table that counts its own
  std::uint64_t seed;  ///< The table's own
};

/// A table that a step updates. `check` names it in errors.
struct Trainee {
  Checks check;
  TableState state;
  const CheckedOptimizer* optimizer;
  Clock clock;
};

/// A batch of bags, and the gradient of its pooled rows, which is never formed for the tables.
struct BagUpdate {
  Checks check;
  std::span<const BagTable> tables;
  std::span<const std::optional<Trainee>> trainees;  ///< For each table; none if it stays as it is
  Ids features;
  Bags bags;
  BagOptions options;
  ConstView grad;
};

/// A table and a list of its gradient's rows.
struct SparseUpdate {
  Trainee trainee;
  SparseRows grad;
  /// Float64: how many ids each row stands for, to the counter and to CowClip. By default 1.
  std::optional<ConstView> counts = {};
  bool is_distinct = false;                      ///< A promise that the gradient lists no row twice
  std::optional<std::int64_t> padding_idx = {};  ///< A row whose gradient is dropped
};

/// One step on any number of tables, each of which is trained by one of the updates. All are
/// checked before any table changes, and on the host a failure changes nothing. `steps_taken`
/// is counted up with the change.
void update_tables(const Backend& device, std::span<const BagUpdate> batches,
                   std::span<const SparseUpdate> sparse = {}, std::int64_t* steps_taken = nullptr);

}  // namespace hotrow
