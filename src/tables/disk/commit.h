// The one small file that says what a folder holds. Replacing it is what commits.
#pragma once

#include "hotrow/disk_tables.h"
#include "tables/disk/row_log.h"

namespace hotrow::disk {

/// A part of a base, and what its file was like when the tables were made.
struct StoredPart {
  BasePart part;
  Path from_folder;  ///< Another way to the file, for when both have moved
  File::Status status;
  std::uint64_t digest = 0;
};

/// All that a folder holds, but for its rows.
struct Commit {
  std::vector<TableSize> sizes;
  TablesOptions options;
  std::vector<StoredPart> base = {};
  std::int64_t step = 0;
  std::vector<LogState> logs = {};  ///< One for each width, in the order of their first tables
};

inline constexpr const char* kCommitFile = "commit.bin";
inline constexpr const char* kDraftFile = "commit.partial";

std::vector<std::byte> encode(Commit commit);
/// `path` is for messages. The numbers are as they were written, and have yet to be checked.
Commit decode(ConstBytes bytes, const Path& path);

Commit read_commit(const Path& folder);

}  // namespace hotrow::disk
