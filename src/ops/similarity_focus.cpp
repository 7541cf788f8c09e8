#include "hotrow/similarity_focus.h"

#include <limits>

#include "ops/checks.h"

namespace hotrow {

void similarity_focus(const Context& context, const ConstView& x, std::int64_t axis,
                      const std::vector<std::int64_t>& indexes, const View& out) {
  const Checks check("similarity_focus");
  const auto device = start_forward(context);
  check.floats({"x", x});
  check.rank({"x", x}, 4);
  if (axis < 1 || axis > 3) check.fail("axis is ", axis, ", but must be 1, 2 or 3");
  const int dim = static_cast<int>(axis);
  for (int d = 1; d <= 3; ++d) {
    if (d != dim && x.size() > 0 && x.dim(d) > std::numeric_limits<std::int32_t>::max() / 2) {
      check.fail("x has shape ", to_string(x.shape()), ", but a slice's sides must be below 2^30");
    }
  }
  if (indexes.empty()) check.fail("indexes is empty, but must name at least one slice");
  // The indexes are on the host, whichever device holds x.
  static_cast<void>(check.ids_below(host_backend(), {"indexes", indexes}, x.dim(dim), dim));
  check.output({"out", out}, x.dtype(), x.shape(), {{"x", x}});

  std::vector<std::int64_t> distinct = indexes;
  std::ranges::sort(distinct);
  distinct.erase(std::unique(distinct.begin(), distinct.end()), distinct.end());
  if (x.size() > 0) device->focus(x, dim, distinct, out);
}

}  // namespace hotrow
