// Which rows of a table are behind, under a rule that moves idle rows.
#pragma once

#include <mutex>

#include "backend/backend.h"
#include "ops/history.h"

namespace hotrow {

/// For a table on the host, whose rows start current. Several threads may catch up at once.
///
/// It takes 2 bytes a row, and a history of at most a step for every 64 rows. When that is full all
/// rows catch up, which on average adds the work of 64 rows to a step.
class StaleRows {
 public:
  /// `coasts` as for `History`.
  explicit StaleRows(bool coasts) : history_(coasts) {}

  /// May throw, and changes nothing that can be seen. `follow` then cannot fail.
  void reserve(std::int64_t rows);
  /// Says where the arrays now are. Rows that were added are current.
  void follow(const MovingRows& arrays, std::int64_t rows);

  /// The ids were checked, and may repeat.
  void catch_up(Ids ids);
  void catch_up_all();

  /// These rows are about to be written afresh, and so are current.
  void restart(Ids ids);

  /// May throw. `count_step` then cannot.
  void reserve_step();
  /// After a step that updated these rows, but for `skip`, and did `idle` to the rest.
  void count_step(const IdleStep& idle, std::uint64_t seed, Ids updated, std::int64_t skip);

  [[nodiscard]] const MovingRows& arrays() const { return arrays_; }

 private:
  void clear_history();

  struct Held;

  std::mutex mutex_;
  MovingRows arrays_;
  std::vector<std::uint16_t> stamps_;
  History history_;
};

}  // namespace hotrow
