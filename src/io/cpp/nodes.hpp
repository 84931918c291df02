#pragma once

/// Prints the nodes of a graph as calls of steps, with C++'s own branches and loops around them.

#include <tenon/graph/graph.hpp>

#include "ahead/code.hpp"

namespace tenon::detail::cpp {

using kernels::ahead::Code;
using kernels::ahead::Source;

/// Where a graph's leaves and results are.
struct Boundary {
  std::vector<Address> inputs{};
  std::vector<Address> outputs{};
  std::vector<Address> variables{};
};

/// Adds statements to the code's body. The graph's memory must be planned. It uses the arena from
/// `start` on, and this returns how far.
std::int64_t print_nodes(Code& code, const Graph& graph, const Boundary& boundary,
                         std::int64_t start);

}  // namespace tenon::detail::cpp
