#pragma once

#include <filesystem>

namespace tenon::detail {

/// Returns how many cores this process may keep busy, given its affinity and the quotas of its
/// control groups (cgroups). The quotas are read from `proc` and `sys` under `root`.
[[gnu::cold]] int available_cores(const std::filesystem::path& root = "/");

}  // namespace tenon::detail
