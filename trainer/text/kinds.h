// What a column holds, judged from a sample.
#pragma once

#include <cstdint>
#include <vector>

#include "trainer/text/text_batch.h"

namespace hotrow::trainer {

enum class Kind : std::uint8_t {
  kCategorical,  ///< A weight for each value.
  kNumeric,      ///< A weight for each bucket.
  kInteger,      ///< Both, since whole numbers may be amounts or codes.
  kMulti,        ///< A bag of values. Never inferred.
  // These are split into parts of the kinds above.
  kDate,
  kText,
  kVector,
};

std::vector<Kind> infer_kinds(const TextBatch& sample);

}  // namespace hotrow::trainer
