#pragma once

#include <tenon/kit/check.hpp>

namespace tenon::test {

struct Subject {
  Op op;
  CheckOptions options;
};

/// Every built-in formula, the examples, and the operators that write variables or hold graphs.
std::vector<Subject> subjects();

}  // namespace tenon::test
