#include "runtime/cpu_quota.h"

#include <algorithm>
#include <fstream>
#include <string>

namespace hotrow {
namespace {

/// The files are those of cgroup 2, or else of cgroup 1. 0 stands for no quota.
std::int64_t quota_in(const std::filesystem::path& group) {
  std::int64_t quota = 0;
  std::int64_t period = 0;
  if (!(std::ifstream(group / "cpu.max") >> quota >> period)) {
    std::ifstream(group / "cpu.cfs_quota_us") >> quota;
    std::ifstream(group / "cpu.cfs_period_us") >> period;
  }
  return quota > 0 && period > 0 ? (quota + period - 1) / period : 0;
}

}  // namespace

std::optional<std::int64_t> cpu_quota(const std::filesystem::path& root) {
  std::optional<std::int64_t> least;
  std::ifstream groups(root / "proc/self/cgroup");
  std::string number;
  std::string controllers;
  for (std::string path; std::getline(std::getline(groups, number, ':'), controllers, ':') &&
                         std::getline(groups, path);) {
    if (!controllers.empty() && ("," + controllers + ",").find(",cpu,") == std::string::npos) {
      continue;
    }
    // A container may see its own group at the top, and none of the folders on its path.
    std::filesystem::path group = root / "sys/fs/cgroup" / (controllers.empty() ? "" : "cpu");
    for (const auto& name : std::filesystem::path(path)) {
      group /= name.relative_path();
      if (const std::int64_t own = quota_in(group)) least = std::min(least.value_or(own), own);
    }
  }
  return least;
}

}  // namespace hotrow
