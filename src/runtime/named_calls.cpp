#include "runtime/named_calls.hpp"

#include <cmath>

#include <tenon/ops/normalisation.hpp>

#include "cuda/engines.hpp"
#include "ops/elementwise/formula.hpp"
#include "ops/sequences/heads.hpp"
#include "pass/whole.hpp"
#include "runtime/decoding/write_step.hpp"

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

std::optional<Shortcut> call_of(const Op& op, const Lowering& node) {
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

}  // namespace

std::optional<Shortcut> named_call_on_cpu(const Op& op, const Lowering& node) {
  if (!may_have_named_call(op)) return std::nullopt;
  for (int i = 0; i < node.input_count(); ++i) {
    if (node.has_input(i) && is_half({node.input(i).dtype})) return std::nullopt;
  }
  return has_named_call(op, input_types(node)) ? call_of(op, node) : std::nullopt;
}

/// Softmax and the norms are left to loop programs, which take their neighbours in too.
bool stays_whole_on_gpu(const Op& op, const Ports& ports) {
  if (works_on_rows(op) || !has_named_call(op, ports)) return false;
  if (op.is<ops::RotaryEmbedding>()) return true;
  const bool is_gradient = op.is<ops::FlexAttentionGradient>();
  const ops::Attention* attention = op.as<ops::Attention>();
  if (attention == nullptr) attention = op.as<PlannedAttention>();
  const int keys = is_gradient ? 2 : 1;
  // The kernel's text has the size of a head, so that must not be open.
  const auto fits = [&](const Shape& heads) {
    const Dim size = by_heads(heads, attention != nullptr ? attention->key_heads : 0)[3];
    return size.known() && size.size() <= (is_gradient ? kernels::cuda::largest_head_for_gradients
                                                       : kernels::cuda::largest_head);
  };
  return fits(ports.input(keys)) && fits(ports.input(keys + 1));
}

std::optional<Shortcut> named_call_on_gpu(const Op& op, const Lowering& node) {
  if (const auto* write = op.as<WriteStepAt>()) {
    const auto axis = static_cast<int>(write->axis);
    return WriteStepCall{node.input(1), node.input(2), grouped(node.input(0), axis, axis + 1)};
  }
  const bool is_whole = may_have_named_call(op) && stays_whole_on_gpu(op, input_types(node));
  return is_whole ? call_of(op, node) : std::nullopt;
}

}  // namespace tenon::detail
