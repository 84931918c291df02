#pragma once

/// The parts of `compile`'s work on a graph.

#include <tenon/runtime/compile.hpp>

#include "pass/fold.hpp"

namespace tenon::detail {

/// For constant folding.
Evaluator evaluator_on(const Backend& backend);

/// With all sizes and attributes resolved that can be.
Graph folded(Graph graph, const CompileOptions& options);
/// `compile`, on the result of that.
Program compile_folded(Graph graph, const CompileOptions& options);

/// The passes that change weights, on a folded graph.
Graph optimise_weights(Graph graph, const CompileOptions& options);
/// With folding first.
Graph prepare_weights(Graph graph, const CompileOptions& options);

/// Everything before memory planning.
Graph prepare(Graph graph, const CompileOptions& options);

}  // namespace tenon::detail
