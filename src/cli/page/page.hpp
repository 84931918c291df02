#pragma once

/// `inspect --html`. The page has no script and loads nothing.

#include <tenon/graph/graph.hpp>

#include "cli/commands.hpp"

namespace tenon::cli {

/// It runs the model for the profile. If that fails, the page says why.
std::string page_of(const Graph& loaded, const Graph& optimised, const Arguments& arguments);

/// The arena of a planned graph as SVG: a rectangle for each tensor, as wide as its life and as
/// high as its bytes.
std::string memory_chart(const Graph& graph);

}  // namespace tenon::cli
