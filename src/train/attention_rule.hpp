#pragma once

/// The gradient of Attention, which does not store the scores. It is here and not a hook of the
/// operator, so that a program that only runs models does not link it.

#include <tenon/graph/graph.hpp>

namespace tenon::detail {

/// Whether a composition must stay whole until it is differentiated.
bool has_gradient_rule(const Op& op);

/// The composition whose parts are to be differentiated for this node. That is mostly `op` itself.
Op differentiated_form(const Op& op, const Backward& node);

/// The graph with any attention raised that it spells out, so that this has that gradient too.
Graph with_attention_raised(Graph graph);

}  // namespace tenon::detail
