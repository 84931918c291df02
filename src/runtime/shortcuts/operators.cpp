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
  return std::nullopt;
}

}  // namespace tenon::detail
