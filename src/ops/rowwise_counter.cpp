#include "hotrow/rowwise_counter.h"

#include <cmath>

#include "ops/checks.h"

namespace hotrow {

void rowwise_counter(const Context& context, const View& prev_iter, const View& counter,
                     const ConstView& indices, std::int64_t iteration, double halflife) {
  const Checks check("rowwise_counter");
  const auto device = backend_for(context);
  check.dtype({"prev_iter", prev_iter}, DType::kInt64);
  check.dtype({"counter", counter}, DType::kFloat64);
  check.id_type({"indices", indices});
  if (prev_iter.size() != counter.size()) {
    check.fail("prev_iter has ", prev_iter.size(), " elements and counter has ", counter.size(),
               ", but their sizes must be equal");
  }
  check.writable({"prev_iter", prev_iter}, {{"indices", indices}});
  check.writable({"counter", counter}, {{"prev_iter", prev_iter}, {"indices", indices}});
  if (std::isnan(halflife)) check.fail("halflife is nan, but must be a number");
  if (halflife <= 0) return;
  device->expect({.bytes = Operand::bytes_for(indices, DType::kInt64),
                  .grouped_ids = static_cast<double>(indices.size())});
  const Operand ids = check.ids_below(*device, {"indices", indices}, counter.size());
  device->count_rows(prev_iter, counter, ids.ids(), iteration, halflife);
}

}  // namespace hotrow
