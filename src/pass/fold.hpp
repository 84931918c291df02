#pragma once

#include <tenon/pass/passes.hpp>

namespace tenon::detail {

/// Runs a graph that has no inputs, and returns its outputs.
using Evaluator = std::function<std::vector<Tensor>(Graph)>;

/// The `fold` pass, for a graph whose types are inferred. With a null evaluator it runs no kernel,
/// but does the rest. A composite operator is not expanded if `keeps` returns true for it.
Graph fold_with(const Evaluator& evaluate, Graph graph, bool (*keeps)(const Op&) = nullptr);

}  // namespace tenon::detail
