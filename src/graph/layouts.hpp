#pragma once

/// Named layouts: what a node asks of its inputs, and what its outputs then have.

#include <tenon/graph/graph.hpp>

namespace tenon::detail {

struct LaidOut {
  Op op;
  std::vector<AnyValue> inputs;
  /// Empty where the operator does not say.
  std::vector<Layout> outputs;
};

/// Gives each input the layout that the operator or the registry asks for. `previous` are the
/// layouts that the node's inputs had before, if it is being moved to new ones. Without
/// `may_reorder`, a node whose wishes are not met is left as it is.
LaidOut lay_out(const Op& op, const std::vector<AnyValue>& inputs, std::span<const Layout> previous,
                bool may_reorder);

/// Names the axes of outputs after the input axes that they come from.
void derive_layouts(const Op& op, Inference& types);

}  // namespace tenon::detail
