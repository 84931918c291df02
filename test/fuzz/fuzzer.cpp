/// For libFuzzer, on the format that TENON_FORMAT names.

#include <cstdlib>

#include "targets.hpp"

// NOLINTNEXTLINE(readability-identifier-naming)
extern "C" int LLVMFuzzerTestOneInput(const char* data, std::size_t size) {
  static const char* const format = std::getenv("TENON_FORMAT");
  tenon::test::consume(format != nullptr ? format : "", {data, size});
  return 0;
}
