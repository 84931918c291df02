#pragma once

/// Softmax, LayerNorm, RotaryEmbedding, Attention, and FlexAttention with its gradient, are
/// compositions, but a back end may have one kernel for each, which is a *named call*. For such a
/// back end, folding leaves them whole.

#include "ops/reductions/raising.hpp"
#include "ops/sequences/planned_attention.hpp"
#include "pass/fold.hpp"

namespace tenon::detail {

/// Whether it is one of those operators.
bool may_have_named_call(const Op& op);
/// Null unless it is FlexAttention or its gradient.
const ScoreFormulas* score_formulas_of(const Op& op);
/// Whether it is Softmax or LayerNorm.
bool works_on_rows(const Op& op);
/// Whether some back end has a named call for this operator on these types, as far as they are
/// known. One that has none expands the operator when it is bound.
bool has_named_call(const Op& op, const Ports& ports);
/// The same, once half types have been widened.
bool stays_whole(const Op& op, const Ports& ports);

/// Folds a graph, and keeps what `keeps` picks. Afterwards nothing reads an Attention's outputs but
/// the first: its keys and values come from its inputs, and one whose scores are read is expanded.
Graph fold_around_whole(const Evaluator& evaluate, Graph graph, Keeps keeps);

/// Expands the compositions that have no named call, and puts a `PlannedAttention` for each
/// Attention that is left. It does not enter subgraphs unless it has to fold.
Graph with_named_calls_only(Graph graph);

}  // namespace tenon::detail
