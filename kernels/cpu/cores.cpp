#include "cpu/cores.hpp"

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

/// `cores`, or fewer if one group has a quota. Without one, its file holds "max" or -1.
std::int64_t within_quota(std::int64_t cores, const fs::path& group) {
  std::int64_t quota = 0;
  std::int64_t period = 0;
  if (!(std::ifstream(group / "cpu.max") >> quota >> period)) {
    std::ifstream(group / "cpu.cfs_quota_us") >> quota;
    std::ifstream(group / "cpu.cfs_period_us") >> period;
  }
  return quota > 0 && period > 0 ? std::min(cores, ceil_div(quota, period)) : cores;
}

}  // namespace

int available_cores(const fs::path& root) {
  std::int64_t cores = allowed_cores();
  std::ifstream groups(root / "proc/self/cgroup");
  // Version 2 has the line "0::/path", and version 1 one like "3:cpu,cpuacct:/path".
  std::string controllers;
  std::string path;
  while (groups.ignore(64, ':') && std::getline(groups, controllers, ':') &&
         std::getline(groups, path)) {
    if (!controllers.empty() && ("," + controllers + ",").find(",cpu,") == std::string::npos) {
      continue;
    }
    fs::path group = root / "sys/fs/cgroup" / controllers;
    cores = within_quota(cores, group);
    for (const fs::path& name : fs::path(path).relative_path()) {
      cores = within_quota(cores, group /= name);
    }
  }
  return static_cast<int>(cores);
}

}  // namespace tenon::detail
