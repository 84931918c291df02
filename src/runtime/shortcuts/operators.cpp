#include "runtime/shortcuts/operators.hpp"

#include <tenon/ops/structural.hpp>

#include "op/lowering.hpp"

namespace tenon::detail {
namespace {

Operand rows_of(const Operand& x) {
  return reshaped(x, {x.size() / x.shape.back(), x.shape.back()});
}

std::optional<Operand> optional_input(const Lowering& node, int i) {
  return node.has_input(i) ? std::optional(node.input(i)) : std::nullopt;
}

AttentionCall attention_call(const FusedAttention& op, const Lowering& node) {
  AttentionCall call{transposed(node.input(0), Permutation(op.query_order)),
                     transposed(node.input(1), Permutation(op.key_order)),
                     transposed(node.input(2), Permutation(op.value_order)),
                     optional_input(node, 3),
                     transposed(node.output(0), Permutation(op.output_order).inverse()),
                     static_cast<float>(op.scale),
                     op.zeroes_nan};
  Ints scores = call.y.shape;
  scores.back() = call.keys.shape.back();
  if (call.mask) call.mask = broadcast_to(*call.mask, scores);
  return call;
}

/// `fuse` joins formulas to at most one other node.
bool is_chain(const Graph& body) {
  int links = 0;
  for (NodeId id = 0; id < body.size(); ++id) {
    links += !body[id].is_leaf() && body[id].op.record().trace == nullptr ? 1 : 0;
  }
  return links > 1;
}

ChainCall chain_call(const Graph& body, const Lowering& node) {
  std::vector<Operand> values(body.size());
  for (int i = 0; i < node.input_count(); ++i) values[body.inputs()[i]] = node.input(i);
  ChainCall chain;
  Scratch unused(0);
  for (const NodeId id : body.order()) {
    if (body[id].is_leaf()) continue;
    std::vector<std::optional<Operand>> inputs;
    for (const Entry input : body[id].inputs) {
      inputs.push_back(input ? std::optional(values[input.node]) : std::nullopt);
    }
    values[id] = reshaped(node.output(0), body.type({id}).shape.sizes());
    // An address that nothing else has.
    if (id != body.outputs()[0].entry.node) values[id].address.offset = -1 - id;
    Lowering({}, {}, unused, chain.links).lower(body[id].op, inputs, {values[id]});
  }
  return chain;
}

}  // namespace

void FusedAttention::infer(Inference& types) const {
  Shape y = Permutation(query_order)(types.input(0));
  y[-1] = Permutation(value_order)(types.input(2))[-1];
  types.refine_output(0, Permutation(output_order)(y));
}

std::optional<Shortcut> shortcut_for(const Op& op, const Lowering& node) {
  if (const auto* softmax = op.as<RowSoftmax>()) {
    return SoftmaxCall{rows_of(node.input(0)), rows_of(node.output(0)), softmax->zeroes_nan};
  }
  if (const auto* norm = op.as<RowNorm>()) {
    return NormaliseCall{rows_of(node.input(0)),  optional_input(node, 1), optional_input(node, 2),
                         rows_of(node.output(0)), norm->epsilon,           norm->centres};
  }
  if (const auto* attend = op.as<FusedAttention>()) return attention_call(*attend, node);
  const auto* fused = op.as<ops::Fused>();
  if (fused != nullptr && is_chain(*fused->body)) return chain_call(*fused->body, node);
  return std::nullopt;
}

}  // namespace tenon::detail
