#pragma once

#include <tenon/pass/passes.hpp>

namespace tenon::detail {

/// Runs a graph that has no inputs, and returns its outputs.
using Evaluator = std::function<std::vector<Tensor>(Graph)>;

/// The `fold` pass, on an inferred graph. Without an evaluator it computes nothing. It leaves whole
/// the compositions that `keeps` picks.
Graph fold_with(const Evaluator& evaluate, const Graph& graph, bool (*keeps)(const Op&) = nullptr);

}  // namespace tenon::detail
