#include <tenon/graph/graph.hpp>

#include "graph/subgraphs.hpp"
#include "op/attributes.hpp"

namespace tenon {

void Constant::infer(Inference& types) const {
  require(static_cast<bool>(value), "it has no value");
  types.refine_output_type(0, value.type());
}

void Variable::infer(Inference& types) const {
  if (initial) types.refine_output_type(0, initial.type());
}

bool Node::has_effects() const {
  for (int i = 0; i < std::min(port_count(), op.sig().inputs.size()); ++i) {
    if (inputs[i] && access(i) == Port::Access::mutated) return true;
  }
  for (const auto& [attribute, graph] : detail::subgraphs(op)) {
    for (NodeId id = 0; id < graph->size(); ++id) {
      if ((*graph)[id].has_effects()) return true;
    }
  }
  return op.sig().traits.impure;
}

std::string to_string(const Node& node) {
  return detail::concat(node.op.name(), " ", detail::in_quotes(node.name));
}

}  // namespace tenon
