#pragma once

/// Inference for a node with deferred attributes, whose values are computed by other nodes.
///
/// These functions know the operators of shape arithmetic by name, so `ops` defines them.

#include <tenon/graph/graph.hpp>

namespace tenon::detail {

/// The node's operator, with a plain value for each deferred attribute that is fully known.
Op with_known_attributes(const Graph& graph, const Node& node);

/// Adds the ranks and sizes that do not depend on the attributes that `op` still defers. `op` is
/// the result of `with_known_attributes`.
void infer_deferred(const Graph& graph, const Node& node, const Op& op, Inference& types);

}  // namespace tenon::detail
