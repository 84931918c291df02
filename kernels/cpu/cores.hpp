#pragma once

#include <filesystem>

namespace tenon::detail {

/// How many cores this process may keep busy, given its affinity and its control groups' quotas.
/// Those are read from `proc` and `sys` under `root`.
[[gnu::cold]] int available_cores(const std::filesystem::path& root = "/");

}  // namespace tenon::detail
