// Training on a pass, in pieces small enough for the caller to show progress and to stop.
#pragma once

#include <cstdint>
#include <vector>

#include "trainer/features/pass.h"
#include "trainer/model/model.h"

namespace hotrow::trainer {

struct Steps {
  std::vector<Rate> rates;  ///< One for each term.
  /// A step has `1 / warm_up` of the rows seen so far, from `least_rows` to `most_rows`: while the
  /// moments are small, a large step would overshoot.
  std::int64_t least_rows = 1;
  std::int64_t most_rows = 1;
  std::int64_t warm_up = 1;
  double mean_weight = 1;  ///< Of the examples, so that the unit of their weights does not matter.
};

/// For each term, how many ids an example of `sample` has on average. A bag's rate depends on it.
std::vector<double> mean_items(const Features& features, Pass& sample);

struct Progress {
  std::int64_t rows = 0;
  double loss = 0;  ///< Their sum, each taken before the step that learnt from it.
};

/// Goes on until at least `rows` rows, or the pass, are done. Where it stops does not change the
/// result. Threads share a large step. Otherwise one learns, while the others find the ids of the
/// rows that follow.
Progress train(Model& model, Pass& pass, const Steps& steps, std::int64_t rows,
               const DenseHead& dense_head);

}  // namespace hotrow::trainer
