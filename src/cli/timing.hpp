#pragma once

#include <chrono>
#include <cstdint>
#include <fstream>
#include <string>

namespace tenon::cli {

template <class Work>
double milliseconds(const Work& work) {
  const auto start = std::chrono::steady_clock::now();
  work();
  return std::chrono::duration<double, std::milli>(std::chrono::steady_clock::now() - start)
      .count();
}

/// The peak resident memory of this process, or 0 where Linux does not tell it. `getrusage` would
/// count that of the program which started this one.
inline std::int64_t peak_resident_bytes() {
  std::ifstream status("/proc/self/status");
  std::int64_t kilobytes = 0;
  for (std::string word; status >> word;) {
    if (word == "VmHWM:") status >> kilobytes;
  }
  return kilobytes * 1024;
}

}  // namespace tenon::cli
