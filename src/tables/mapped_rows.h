// Reading rows of tables that are mapped from a file.
#pragma once

#include "tables/caller_tables.h"

namespace hotrow {

/// The bytes of the bitmap that `announce_rows` needs for a table.
std::int64_t page_bitmap_bytes(const ConstView& table);

/// Asks the system for the pages of a batch's rows, all at once, so that it does not wait for them
/// one by one. A page is asked for only once: `announced` has a bitmap of them for each table.
void announce_rows(const BagCall& call, std::span<const View> announced);

}  // namespace hotrow
