// A fault in a call's data, as plain numbers that a device can write down.
#pragma once

#include <cstdint>

namespace hotrow {

/// What ids must lie below.
struct IdLimit {
  std::int64_t size = 0;
  int dim = -1;             ///< The dimension that they index, if not a table's rows
  std::int64_t table = -1;  ///< The table's number, if there are several
};

struct Fault {
  enum class Kind : std::uint8_t {
    kId,             ///< `value` is outside `limit`
    kFirstOffset,    ///< `value` is not 0
    kFallingOffset,  ///< `value` is below `limit.size`, the offset before it
    kLastOffset,     ///< `value` is not `limit.size`, the number of ids
    kMagnitude,      ///< `real` is not finite, or is larger than `largest`
    kSum,            ///< The gradients of row `position` overflow floats of `value` bits
  };

  Kind kind = Kind::kId;
  std::int64_t position = 0;  ///< Flat
  std::int64_t value = 0;
  IdLimit limit = {};
  double real = 0;
  double largest = 0;
};

}  // namespace hotrow
