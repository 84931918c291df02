#pragma once

/// Keeps a user's operator and a built-in one of the same name apart in a saved graph.
///
/// A name alone means whatever the loader's registry finds, which is the user's operator if there
/// is one. A node's `origin` narrows that to the `user`'s operator or the `builtin` one.

#include "io/symbol/symbol.hpp"

namespace tenon::detail {

/// Sets the origins in `saved`, which describes `graph`. A user's operator always gets one, since a
/// later release may bring a built-in of its name. A built-in gets one only if a user's operator,
/// in the graph or in its registry, has taken its name.
void record_origins(const Graph& graph, SymbolGraph& saved);

/// Returns the operator that a saved node means, if the registry has it.
std::optional<Op> find_operator(const SymbolNode& node, const Registry& registry);

/// Names a node's operator for a message, with its origin if the registry has only a namesake.
std::string missing_operator(const SymbolNode& node, const Registry& registry);

}  // namespace tenon::detail
