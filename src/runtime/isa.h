// The choice of instruction set.
#pragma once

#include <cstdint>

namespace hotrow {

enum class Isa : std::uint8_t { kBaseline, kAvx2, kAvx512 };

/// The best that both the CPU and `HOTROW_ISA` allow. Chosen once.
Isa chosen_isa();

/// Whether stores that bypass the cache are the quickest way to fill a large array.
bool streaming_pays();

}  // namespace hotrow
