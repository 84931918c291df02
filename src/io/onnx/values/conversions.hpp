#pragma once

/// What the files of this folder give each other.

#include "io/onnx/values/runs.hpp"

namespace tenon::detail::onnx {

// These take the place of the plain If and Loop, and add the same nodes for tensors.
NodeImport::Values branch_on_trees(NodeImport& node);
NodeImport::Values loop_on_trees(NodeImport& node);
NodeImport::Values sequence_map(NodeImport& node);

std::vector<Mapping> optionals();

/// Throws if the input is not a sequence of arrays.
const ValueTree& sequence_input(NodeImport& node, int i);

/// Whether two runs of one graph are made of the same tensors in the same way.
bool is_same_run(const ValueTree& a, const ValueTree& b);

/// A subgraph without some of its inputs, which nothing may read.
Subgraph without_inputs(Graph graph, const std::set<NodeId>& dropped);

/// An operator has a mapping with this before its name, if it does other work on strings.
inline constexpr std::string_view on_strings = "tensor(string).";

}  // namespace tenon::detail::onnx
