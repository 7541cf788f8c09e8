// Scoring many rows with a model, on all threads.
#pragma once

#include <functional>
#include <span>

#include "trainer/features/pass.h"
#include "trainer/model/model.h"

namespace hotrow::trainer {

/// Receives the rows in order, a piece at a time, on the caller's thread. Each has
/// `Model::width` scores.
using ScoreSink = std::function<void(const Batch& ids, std::span<const float> scores)>;

/// Rows that the vocabularies have not counted.
void score(const Model& model, const Batch& encoded, const DenseHead& dense_head,
           const ScoreSink& sink);

void score(const Model& model, Pass& pass, bool counted, const DenseHead& dense_head,
           const ScoreSink& sink);

}  // namespace hotrow::trainer
