// How the rows of a bag become one.
#pragma once

#include <cstdint>

namespace hotrow {

enum class Pooling : std::uint8_t { kSum, kMean, kMax };

}  // namespace hotrow
