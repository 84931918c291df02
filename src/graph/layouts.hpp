#pragma once

/// Named layouts, such as NCHW: which ones a node needs of its inputs, and which its outputs get.
///
/// If x is NHWC and the convolution was written for NCHW, `Conv(x)` becomes `Conv(Reorder(x))`.

#include <tenon/graph/graph.hpp>

namespace tenon::detail {

/// A node whose inputs have the layouts that it needs.
struct LaidOut {
  Op op;
  std::vector<AnyValue> inputs;
  /// The layouts of the outputs. It is empty if the operator does not state them.
  std::vector<Layout> outputs;
};

/// Gives each input the layout that the operator or the registry asks for. `previous` are the
/// layouts that the node's inputs had before, if it is being moved to new ones. Without
/// `may_reorder`, a node that would need a Reorder is returned unchanged.
LaidOut lay_out(const Op& op, const std::vector<AnyValue>& inputs, std::span<const Layout> previous,
                bool may_reorder);

/// Names the axes of outputs after the input axes that they come from.
void derive_layouts(const Op& op, Inference& types);

}  // namespace tenon::detail
