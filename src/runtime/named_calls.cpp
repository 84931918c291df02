#include "runtime/named_calls.hpp"

#include <cmath>

#include <tenon/ops/normalisation.hpp>

#include "ops/sequences/heads.hpp"
#include "pass/whole.hpp"

namespace tenon::detail {
namespace {

std::optional<Operand> input_if_given(const Lowering& node, int i) {
  return node.has_input(i) ? std::optional(node.input(i)) : std::nullopt;
}

Ports input_types(const Lowering& node) {
  RecycledVector<std::optional<TensorType>> types(node.input_count());
  for (int i = 0; i < node.input_count(); ++i) {
    if (node.has_input(i)) types[i] = TensorType{node.input(i).dtype, node.input(i).shape};
  }
  return {std::move(types), {}};
}

Operand as_rows(const Operand& x) {
  return reshaped(x, {x.size() / std::max<std::int64_t>(x.shape.back(), 1), x.shape.back()});
}

/// A view of a sequence as [batch, heads, steps, size].
Operand as_heads(const Operand& x, std::int64_t heads) {
  if (x.shape.size() == 4) return x;
  return transposed(reshaped(x, {x.shape[0], x.shape[1], heads, x.shape[2] / heads}),
                    Permutation(heads_and_steps_swapped));
}

RotaryCall rotary_call(const ops::RotaryEmbedding& op, const Lowering& node) {
  const std::int64_t pairs = node.input(1).shape[2];
  const std::int64_t heads = op.heads > 0 ? op.heads : node.input(0).shape.back() / (2 * pairs);
  const Operand x = as_heads(node.input(0), heads);
  const Ints table{x.shape[0], x.shape[2], pairs};
  return {x, broadcast_to(node.input(1), table), broadcast_to(node.input(2), table),
          as_heads(node.output(0), heads), op.interleaved};
}

ZeroedRows zeroed_rows(const ops::Attention& op, const Lowering& node) {
  if (op.zeroed == ops::Attention::Zeroed::nan) return ZeroedRows::nan;
  // If nothing can hide a key, scores of -infinity get no special treatment.
  const bool may_hide = node.has_input(3) || node.has_input(6) || op.ahead >= 0 || op.behind >= 0;
  const bool is_blind = op.zeroed == ops::Attention::Zeroed::blind && may_hide;
  return is_blind ? ZeroedRows::blind : ZeroedRows::none;
}

AttentionCall attention_call(const PlannedAttention& op, const Lowering& node) {
  AttentionCall call{.queries = as_heads(node.input(0), op.heads),
                     .keys = as_heads(node.input(1), op.key_heads),
                     .values = as_heads(node.input(2), op.key_heads),
                     .mask = input_if_given(node, 3),
                     .lengths = input_if_given(node, 6),
                     .starts = input_if_given(node, 7),
                     .y = as_heads(node.output(0), op.heads),
                     .scale = op.scale,
                     .behind = op.behind,
                     .ahead = op.ahead,
                     .zeroed = zeroed_rows(op, node),
                     .host = op.host};
  if (op.scale == 0) call.scale = static_cast<float>(1 / std::sqrt(call.queries.shape[3]));
  if (call.mask) {
    const std::int64_t width = call.mask->shape.empty() ? 1 : call.mask->shape.back();
    const Ints reach{width == 1 ? call.keys.shape[2] : width};
    call.mask = broadcast_to(*call.mask, call.y.shape.slice(0, 3) + reach);
  }
  return call;
}

}  // namespace

std::optional<Shortcut> named_call_for(const Op& op, const Lowering& node) {
  if (!may_have_named_call(op) || !has_named_call(op, input_types(node))) return std::nullopt;
  if (const auto* softmax = op.as<ops::Softmax>()) {
    return SoftmaxCall{as_rows(node.input(0)), as_rows(node.output(0)),
                       softmax->zero_nan ? ZeroedRows::nan : ZeroedRows::none};
  }
  if (const auto* norm = op.as<ops::LayerNorm>()) {
    return NormaliseCall{as_rows(node.input(0)),  input_if_given(node, 1), input_if_given(node, 2),
                         as_rows(node.output(0)), norm->epsilon,           norm->centre};
  }
  if (const auto* rotary = op.as<ops::RotaryEmbedding>()) return rotary_call(*rotary, node);
  if (const auto* attention = op.as<PlannedAttention>()) return attention_call(*attention, node);
  if (const ScoreFormulas* formulas = score_formulas_of(op)) return formulas->call(op, node);
  return std::nullopt;
}

}  // namespace tenon::detail
