#pragma once

#include <tenon/graph/graph.hpp>

namespace tenon::detail {

/// Draws a graph as SVG, in rows from its inputs down, for notebooks and pages that have no
/// Graphviz. Constants are left out, since weights would be most of the picture.
std::string to_svg(const Graph& graph);

/// Any bytes as text in HTML or XML, between tags or in a quoted attribute.
std::string markup_text(std::string_view text);

}  // namespace tenon::detail
