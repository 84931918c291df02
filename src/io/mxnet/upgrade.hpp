#pragma once

#include "io/mxnet/node.hpp"

namespace tenon::detail::mxnet {

/// The name that the last release has for an operator.
std::string_view canonical_name(std::string_view op);

/// Rewrites a symbol of any generation as the last release of MXNet would have written it.
void upgrade(SymbolGraph& symbol, const MappingTable& mappings);

/// Whether a key of an operator's dictionary says nothing about what it computes.
bool is_annotation(const SymbolNode& node, const std::string& key);

}  // namespace tenon::detail::mxnet
