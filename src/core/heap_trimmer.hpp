#pragma once

#include <cstdint>
#include <cstdlib>

#ifdef __GLIBC__
#include <malloc.h>
#endif

namespace tenon::detail {

/// The heap keeps the pages of freed weights, and their packed forms seldom fit the holes. The
/// weights would then count twice, so a pass that replaces them returns those pages now and then.
class HeapTrimmer {
 public:
  void has_freed(std::int64_t bytes) {
    constexpr std::int64_t period = 4 << 20;
    freed_ += bytes;
    if (freed_ < period) return;
    freed_ = 0;
#ifdef __GLIBC__
    malloc_trim(0);
#endif
  }

 private:
  std::int64_t freed_ = 0;
};

}  // namespace tenon::detail
