#pragma once

#include <cstdint>

namespace tenon::test {

/// How often any thread has called `operator new` so far.
std::int64_t allocation_count();

}  // namespace tenon::test
