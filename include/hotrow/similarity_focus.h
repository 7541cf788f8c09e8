// The focus mask of He and Lin (2016).
#pragma once

#include <cstdint>
#include <vector>

#include "hotrow/context.h"
#include "hotrow/view.h"

namespace hotrow {

/// For each item of `x` (`[batch, a, b, c]`, floats) and each of `indexes`, takes the 2-D slice at
/// that index along `axis` (1, 2 or 3), and greedily picks its largest cells, one to a row and a
/// column. `out`, of the same shape and type, is 1 at the picked cells, all along `axis`, and 0
/// elsewhere. Among equals the first in row-major order wins; NaN ranks below every number.
void similarity_focus(const Context& context, const ConstView& x, std::int64_t axis,
                      const std::vector<std::int64_t>& indexes, const View& out);

}  // namespace hotrow
