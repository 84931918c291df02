#pragma once

#include <functional>

namespace tenon {

/// Lends Tenon the host application's threads, as in `cpu({.threads = 4, .pool = pool})`.
///
/// The pool must call `work(i)` once for each `i` below `count`, on any threads and in any order,
/// and return when all are done. `work` never throws, and no call of it waits for another.
using ThreadPool = std::function<void(int count, const std::function<void(int)>& work)>;

}  // namespace tenon
