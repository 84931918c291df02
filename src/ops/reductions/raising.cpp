#include "ops/reductions/raising.hpp"

#include <cmath>

#include <tenon/ops/structural.hpp>

#include "graph/open_sizes.hpp"

namespace tenon::detail::raising {

double number(const AnyValue& value) {
  const auto* constant = value.node().op.as<Constant>();
  if (constant == nullptr || constant->value.size() != 1 || value.dtype() != DType::f32) return NAN;
  return constant->value.values<float>()[0];
}

bool agree(const Shape& a, const Shape& b) {
  const auto is_same = [](const Dim& x, const Dim& y) { return x.extent() == y.extent(); };
  return a.rank() == b.rank() && std::ranges::equal(a, b, is_same);
}

AnyValue source_of(const AnyValue& value, int input) {
  const Entry source = value.node().inputs[input];
  if (value.graph()[source.node].op.is<Variable>()) return {};
  return value.graph().value(source);
}

bool is_view(const AnyValue& value) {
  const Op& op = value.node().op;
  return op.sig().traits.view && !op.is<ops::Barrier>() && source_of(value);
}

bool is_broadcast(const AnyValue& value) {
  const Op& op = value.node().op;
  return (op.is<ops::Expand>() || op.is(&type_tag<Broadcast>)) && source_of(value);
}

AnyValue replacement(const Match& m, const Op& op, const std::vector<AnyValue>& inputs) {
  const NodeId id = m.graph().add_node(op, inputs);
  m.graph().rename(id, m.root().node().name);
  return m.graph().value({id});
}

std::vector<Rule> common_rules() {
  std::vector<Rule> all;
  for (const auto make : {softmax_rules, normalisation_rules, rotary_rules}) {
    std::ranges::move(make(), std::back_inserter(all));
  }
  return all;
}

}  // namespace tenon::detail::raising
