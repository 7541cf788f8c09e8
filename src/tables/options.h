// What the options of a set of tables mean, in memory and on disk alike.
#pragma once

#include "hotrow/tables.h"
#include "ops/checks.h"

namespace hotrow {

/// Checks all but the optimiser, and fills in the features.
TablesOptions checked_options(const Checks& check, std::span<const TableSize> sizes,
                              TablesOptions options);

/// How a table's rows start, without the arrays to write.
FreshRows fresh_rows(const TablesOptions& options, std::int64_t table, std::int64_t width);

}  // namespace hotrow
