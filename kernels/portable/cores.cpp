#include "portable/cores.hpp"

#include <algorithm>
#include <fstream>
#include <thread>

#ifdef __linux__
#include <sched.h>
#endif

#include <tenon/core/list.hpp>

namespace tenon::detail {
namespace {

namespace fs = std::filesystem;

std::int64_t allowed_cores() {
#ifdef __linux__
  cpu_set_t cores;
  if (sched_getaffinity(0, sizeof cores, &cores) == 0) return CPU_COUNT(&cores);
#endif
  return std::max(1U, std::thread::hardware_concurrency());
}

/// Lowers `cores` to the quota of one group. A group without one has "max" or -1 in its file.
std::int64_t within_quota(std::int64_t cores, const fs::path& group) {
  std::int64_t quota = 0;
  std::int64_t period = 0;
  if (!(std::ifstream(group / "cpu.max") >> quota >> period)) {
    std::ifstream(group / "cpu.cfs_quota_us") >> quota;
    std::ifstream(group / "cpu.cfs_period_us") >> period;
  }
  return quota > 0 && period > 0 ? std::min(cores, ceil_div(quota, period)) : cores;
}

/// Lowers `cores` to the quotas of the group at `path` and of the groups that hold it.
std::int64_t within_quotas(std::int64_t cores, fs::path group, const fs::path& path) {
  cores = within_quota(cores, group);
  for (const fs::path& name : path.relative_path()) {
    // A container mounts its own group as the top, so the first names of the path may be missing.
    std::error_code ignored;
    if (fs::is_directory(group / name, ignored)) cores = within_quota(cores, group /= name);
  }
  return cores;
}

}  // namespace

int available_cores(const fs::path& root) {
  std::int64_t cores = allowed_cores();
  std::ifstream groups(root / "proc/self/cgroup");
  const fs::path mounts = root / "sys/fs/cgroup";
  // Version 2 has the line "0::/path", and version 1 one like "3:cpu,cpuacct:/path".
  std::string controllers;
  std::string path;
  while (groups.ignore(64, ':') && std::getline(groups, controllers, ':') &&
         std::getline(groups, path)) {
    if (controllers.empty()) cores = within_quotas(cores, mounts, path);
    if (("," + controllers + ",").find(",cpu,") == std::string::npos) continue;
    // Whoever mounts the hierarchy names its folder, not always in the kernel's order.
    for (const char* folder : {controllers.c_str(), "cpu,cpuacct", "cpu"}) {
      cores = within_quotas(cores, mounts / folder, path);
    }
  }
  return static_cast<int>(cores);
}

}  // namespace tenon::detail
