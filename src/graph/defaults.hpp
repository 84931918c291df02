#pragma once

/// How importers and exporters deal with optional inputs.

#include <map>

#include <tenon/graph/optional_inputs.hpp>

namespace tenon::detail {

/// By the name of the input.
using Defaults = std::map<std::string, Tensor, std::less<>>;

/// The graph with those of its inputs that have a default turned into optional ones.
Graph with_defaults(const Graph& graph, const Defaults& defaults);

/// Leaves the optional inputs as plain constants.
void forget_optional_inputs(Graph& graph);

/// Calls `convert` with the defaults that it is to treat as unknown values, while the others are
/// plain constants. Normally that is all of them. But some operators can only be converted if an
/// operand is known, so if it throws, the defaults at fault are sought by bisection and left out.
/// The last call is the one that counts.
void keep_most_overridable(const Defaults& all,
                           const std::function<void(const Defaults&)>& convert);

}  // namespace tenon::detail
