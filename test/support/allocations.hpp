#pragma once

#include <cstdint>

namespace tenon::test {

/// How often any thread has called `operator new` so far.
std::int64_t allocation_count();
/// How many of those have not been freed.
std::int64_t live_allocations();
/// Makes one allocation throw, after `count` more have succeeded. A negative count cancels that.
void fail_allocation_after(std::int64_t count);

}  // namespace tenon::test
