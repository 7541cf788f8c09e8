// A container's share of the CPUs, which its affinity does not show.
#pragma once

#include <cstdint>
#include <filesystem>
#include <optional>

namespace hotrow {

/// The least quota, in whole CPUs, of the process's control group and those above it. `root` stands
/// for the file system's.
std::optional<std::int64_t> cpu_quota(const std::filesystem::path& root = "/");

}  // namespace hotrow
