#include "tables/options.h"

#include <cmath>
#include <limits>
#include <numeric>

#include "common/hash.h"

namespace hotrow {

TablesOptions checked_options(const Checks& check, std::span<const TableSize> sizes,
                              TablesOptions options) {
  if (sizes.empty()) check.fail("sizes is empty, but must list at least one table");
  check.floats({"dtype", ConstView(nullptr, options.dtype, {0})});
  const double scale = options.init_scale.value_or(0);
  check.not_negative("init_scale", scale);
  if (options.dtype == DType::kFloat16 && scale > 65504) {
    check.fail("init_scale is ", scale, ", but float16 holds values up to 65504");
  }
  std::vector<std::int64_t>& features = options.features;
  if (features.empty()) {
    features.resize(sizes.size());
    std::iota(features.begin(), features.end(), 0);
  }
  check.features(features, std::ssize(sizes));
  for (std::size_t t = 0; t < sizes.size(); ++t) {
    const auto [rows, width] = sizes[t];
    if (rows < 0 || width < 1 || width > std::numeric_limits<std::int32_t>::max()) {
      check.fail("sizes[", t, "] is (", rows, ", ", width,
                 "), but rows must not be negative, and a width must be from 1 to 2^31 - 1");
    }
    // Eight bytes a weight cover the widest type, and the most moments.
    if (rows > std::numeric_limits<std::int64_t>::max() / 8 / width) {
      check.fail("sizes[", t, "] is (", rows, ", ", width,
                 "), but a table's size in bytes must fit int64");
    }
  }
  return options;
}

FreshRows fresh_rows(const TablesOptions& options, std::int64_t table, std::int64_t width) {
  FreshRows fresh{};
  fresh.dtype = options.dtype;
  fresh.width = width;
  fresh.scale = static_cast<float>(options.init_scale.value_or(1 / std::sqrt(width)));
  fresh.seed = mix64(~options.seed, table);
  fresh.moment = static_cast<float>(options.optimizer.initial_accumulator_value);
  return fresh;
}

}  // namespace hotrow
