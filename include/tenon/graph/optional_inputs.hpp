#pragma once

/// Inputs that have a default, as an ONNX model's do if it also has an initialiser of their name.
///
/// Such an input is a constant, and costs no more than any other, until it is exposed:
///
///     const Model model(expose_inputs(load_onnx("model.onnx"), {"threshold"}));
///     model.run({image, threshold});
///
/// Expose it before any pass runs. A pass may build a constant's value into other nodes or their
/// types, so its result has no optional inputs left.

#include <tenon/graph/graph.hpp>

namespace tenon {

/// The constants that stand for optional inputs. Each has its input's name and declared type.
std::vector<NodeId> optional_inputs(const Graph& graph);

/// The graph with these optional inputs as ordinary ones, after the others and in this order.
Graph expose_inputs(const Graph& graph, const std::vector<std::string>& names);

}  // namespace tenon
