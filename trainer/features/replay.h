// Encoded rows as a saved model's arrays, so that a later run can learn from them again.
#pragma once

#include <span>

#include "trainer/features/encoder.h"
#include "trainer/features/pass.h"

namespace hotrow::trainer {

/// Column by column, since a loaded encoder lacks the columns that were left out.
void save_replay(Encoder& encoder, Pass& rows, State& state);

/// Appends the rows to `store`. The caller has checked their labels and weights, which may be none.
void load_replay(Encoder& encoder, const Stored& stored, std::span<const double> labels,
                 std::span<const float> weights, RowStore& store);

}  // namespace hotrow::trainer
