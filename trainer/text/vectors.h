// The numbers in a cell that holds a vector, such as an embedding. Saved models depend on them.
#pragma once

#include <cstddef>
#include <string_view>
#include <vector>

#include "trainer/text/cells.h"

namespace hotrow::trainer {

inline constexpr std::size_t kLongestVector = 4096;

/// Reads a trimmed cell that was stored as a list, or is `[0.5, 1]`, `[0.5 1]` or `{0.5,1}`.
/// Leaves `elements` empty if it is none of those, is too long, or has an element that is text.
void parse_vector(std::string_view cell, std::vector<Number>& elements);

}  // namespace hotrow::trainer
