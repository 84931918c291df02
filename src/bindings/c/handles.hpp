#pragma once

/// The C API's handles that several of its parts use.

#include <tenon/export.hpp>

#include "bindings/c/data.hpp"
#include "bindings/c/runner.hpp"
#include "bindings/c/tensors.hpp"
#include "runtime/interface.hpp"

// NOLINTBEGIN(readability-identifier-naming): these are C's names.

struct tenon_graph {
  tenon::Graph graph;
  tenon::bindings::PortList inputs{tenon::detail::input_types(graph)};
  tenon::bindings::PortList outputs{tenon::detail::output_types(graph)};
};

struct tenon_backend {
  tenon::Backend backend;
  std::optional<int> gpu{};
};

struct tenon_model {
  tenon::bindings::Runner runner;
  std::optional<int> gpu;
  tenon::bindings::PortList inputs{runner.program().inputs()};
  tenon::bindings::PortList outputs{runner.program().outputs()};
  tenon::bindings::TypeList input_data{tenon::datum_types(runner.program().inputs())};
  tenon::bindings::TypeList output_data{tenon::datum_types(runner.program().outputs())};
};

// NOLINTEND(readability-identifier-naming)

namespace tenon::bindings {

/// The operators of this library.
const detail::Exported& library();

/// Returns a graph of one node, whose inputs and outputs have the names of its ports. A type
/// without a dtype leaves an optional input out.
Graph graph_of_operator(const Op& op, const std::vector<TensorType>& inputs);

}  // namespace tenon::bindings
