#pragma once

#include "draft.hpp"

namespace tenon::test {

/// One way to compile and run a case.
struct Way {
  std::string name;
  std::function<Tensors(const Case&)> run;
};

/// Without optimisation, on the portable kernels.
Tensors run_plainly(const Case& subject);

/// Default options on each instruction set, and the other paths through the passes on the fastest.
std::vector<Way> ways_on_cpu();
std::vector<Way> ways_on_cuda();

}  // namespace tenon::test
