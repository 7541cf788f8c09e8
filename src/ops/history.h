// The steps that a table has taken, in the form from which a stale row catches up at once.
#pragma once

#include <vector>

#include "common/idle.h"

namespace hotrow {

/// Under Adam an idle row coasts on its momentum, by a sum with a term for each step. Only its
/// `sqrt(v)` differs from row to row, so the sum for each stamp is kept as its two-point Gauss
/// rule, with a bound on that rule's error.
class History {
 public:
  /// `coasts` tells whether steps may have a rate.
  explicit History(bool coasts) : coasts_(coasts) {}

  /// May throw. `add` then cannot.
  void reserve_step();
  void add(IdleStep step);
  /// Forgets all steps: every row must be current, and then has the stamp 0.
  void clear();

  [[nodiscard]] std::int32_t now() const { return static_cast<std::int32_t>(steps_.size()); }
  /// Whether some sum has too many terms, or too large ones, for another step.
  [[nodiscard]] bool must_clear() const;
  /// The next step leaves the gaps of earlier stamps as they are.
  [[nodiscard]] std::int32_t first_open() const { return first_open_; }
  [[nodiscard]] Gaps gaps() const { return {gaps_.data(), blocks_.data(), steps_.data(), now()}; }

 private:
  /// The terms of a gap that still grows.
  struct Sums {
    double powers[5] = {};  ///< Of `q * (e / unit - 1)^k`
    double unit = 0;
    double least_e = 0;
    double root_vv = 1;
    bool is_over = false;  ///< Further terms are too small to count
  };

  static void coast(const IdleStep& step, Sums& sums, Gap& gap);
  static void fit(const Sums& sums, Gap& gap);

  bool coasts_;
  std::vector<IdleStep> steps_;
  std::vector<Gap> gaps_{1};
  std::vector<RowMap> blocks_{1};
  std::int32_t first_open_ = 0;  // The gaps before it are left as they are
  std::vector<Sums> open_{1};
};

}  // namespace hotrow
