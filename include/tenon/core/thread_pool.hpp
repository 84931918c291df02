#pragma once

#include <functional>

namespace tenon {

/// A host's threads. It must call `work(i)` once for each `i` below `count`, on any threads and in
/// any order, and return when all are done. `work` never throws, and never waits for another.
using ThreadPool = std::function<void(int count, const std::function<void(int)>& work)>;

}  // namespace tenon
