#include <cmath>

#include <tenon/ops/attention.hpp>
#include <tenon/ops/linear.hpp>
#include <tenon/ops/movement.hpp>
#include <tenon/ops/normalisation.hpp>
#include <tenon/ops/operators.hpp>

#include "ops/elementwise/formula.hpp"
#include "ops/movement/open_sizes.hpp"
#include "ops/sequences/flex_attention.hpp"
#include "ops/sequences/heads.hpp"
#include "ops/sequences/planned_attention.hpp"

namespace tenon {

template detail::Records detail::records(decltype(ops::attention)&);

namespace ops {
namespace {

using detail::cast;
using detail::counting;
using detail::formula;
using detail::grouped_product;
using detail::masked_fill;
using detail::per_sequence;
using detail::softmax_fraction;
using detail::unseen;
using detail::widened;

/// How many of the keys a mask reaches. A last axis of size 1 broadcasts over them all.
Size keys_covered(const AnyValue& mask, const Size& keys) {
  const Size width = mask && mask.shape().rank() > 0 ? mask.shape()[-1].extent() : 1;
  return width >= keys || width == 1 ? keys : width;
}

/// Keys or values, with zeros beyond each sequence's length and beyond the end of the mask. Those
/// rows may be unset memory, and a weight of 0 is not enough to hide them, since 0 * NaN is NaN.
AnyValue without_unused_rows(AnyValue x, const AnyValue& lengths, const AnyValue& mask) {
  const Size steps = x.shape()[2].extent();
  if (const Size covered = keys_covered(mask, steps); !same_size(covered, steps)) {
    x = masked_fill(x, detail::step_positions(x) >= detail::size_value(x.graph(), covered), 0);
  }
  return lengths ? masked_fill(x, detail::step_positions(x) >= per_sequence(lengths), 0) : x;
}

/// The mask for scores of this type, made long enough to cover all keys.
AnyValue mask_for(const TensorType& scores, AnyValue mask) {
  Graph& g = mask.graph();
  const bool is_boolean = mask.dtype() == DType::boolean;
  if (!is_boolean) mask = cast(mask, scores.element());
  const Size keys = scores.shape[3].extent();
  if (const Size covered = keys_covered(mask, keys); !same_size(covered, keys)) {
    const Tensor rest = Tensor::full(mask.dtype(), {}, is_boolean ? 0 : -HUGE_VALL);
    mask = detail::add_with_sizes(g, Pad{.axes = {-1}}, {mask, g.constant(rest)},
                                  {{"pads", {0, keys - covered}}});
  }
  require(broadcast(scores.shape, mask.shape()).admits(scores.shape), "the mask must broadcast to ",
          scores.shape);
  return mask;
}

AnyValue with_mask(const AnyValue& scores, AnyValue mask) {
  mask = mask_for(scores.type(), mask);
  const auto if_seen = [](auto score, auto seen) { return math::where(seen, score, unseen); };
  return mask.dtype() == DType::boolean ? formula(if_seen, scores, mask) : scores + mask;
}

/// Hides the keys that are outside a query's window, or beyond their sequence's length.
AnyValue with_limits(const Attention& op, AnyValue scores, const AnyValue& starts,
                     const AnyValue& lengths) {
  const AnyValue keys = counting(scores.graph(), {scores.shape()[3]});
  const AnyValue lead = keys - (detail::step_positions(scores) + per_sequence(starts));
  if (op.ahead >= 0) scores = masked_fill(scores, lead > op.ahead, unseen);
  if (op.behind >= 0) scores = masked_fill(scores, lead < -op.behind, unseen);
  return lengths ? masked_fill(scores, keys >= per_sequence(lengths), unseen) : scores;
}

detail::Traced capped(const Attention& op, const detail::Traced& score) {
  if (op.cap == 0) return score;
  const auto bounded = op.cap * math::tanh(score / op.cap);
  // A cap that follows the mask must not bring hidden keys back into view.
  return op.cap_mask ? math::where(score == unseen, score, bounded) : bounded;
}

AnyValue with_cap(const Attention& op, const AnyValue& scores) {
  return formula([&](auto score) { return capped(op, score); }, scores);
}

}  // namespace

void Attention::infer(Inference& types) const {
  detail::infer_attention(types, heads, key_heads, true);
  for (const int i : {6, 7}) {
    require(!types.has_input(i) || types.input(i)[0].admits(types.input(0)[0]),
            "lengths and starts must have one element for each sequence");
  }
}

std::vector<AnyValue> Attention::compose(AnyValue query, AnyValue key, AnyValue value,
                                         AnyValue mask, AnyValue past_keys, AnyValue past_values,
                                         AnyValue lengths, AnyValue starts) const {
  Graph& g = query.graph();
  const AnyValue keys = detail::appended(past_keys, detail::split_heads(key, key_heads));
  const AnyValue values = detail::appended(past_values, detail::split_heads(value, key_heads));
  if (past_keys) {
    // What is left has no past, so a back end may take it whole.
    if (!starts && (ahead >= 0 || behind >= 0)) {
      const AnyValue past = detail::size_value(g, past_keys.shape()[2].extent());
      starts = detail::expand_to(past, {query.shape()[0]});
    }
    const NodeId rest = g.add_node(*this, {query, keys, values, mask, {}, {}, lengths, starts});
    return {g.value({rest, 0}), keys, values, g.value({rest, 3})};
  }
  const AnyValue queries = widened(detail::split_heads(query, heads));
  if (!starts) starts = g.constant(Tensor::scalar(std::int64_t{0}));
  const double factor = scale != 0 ? scale : 1 / std::sqrt(queries.shape()[3].size());
  const auto product_with = [&](const AnyValue& k) {
    return grouped_product({.transpose_b = true}, queries, k) * factor;
  };
  const auto masking = [&](const AnyValue& s) {
    return with_limits(*this, mask ? with_mask(s, mask) : s, starts, lengths);
  };

  const AnyValue used_keys = without_unused_rows(keys, lengths, mask);
  const AnyValue used_values = without_unused_rows(values, lengths, mask);
  const AnyValue product = product_with(used_keys);
  const AnyValue first = cap_mask ? masking(product) : with_cap(*this, product);
  const AnyValue second = cap_mask ? with_cap(*this, first) : masking(first);
  const bool sees_all = !mask && !lengths && ahead < 0 && behind < 0;
  const bool is_plain = sees_all || zeroed != Zeroed::blind;
  const auto [powers, total] = softmax_fraction(second);
  const AnyValue weights =
      is_plain ? g.add(Softmax{.zero_nan = zeroed == Zeroed::nan}, second) : powers / total;
  // The division comes last, since a value mostly has fewer elements than there are keys.
  const AnyValue y = is_plain ? grouped_product({}, weights, used_values)
                              : grouped_product({}, powers, used_values) / total;

  // The stages before the mask show the scores of all the keys, unused ones too.
  const AnyValue unmasked = used_keys.entry() == keys.entry() ? product : product_with(keys);
  const std::array stages{unmasked, cap_mask ? second : with_cap(*this, unmasked),
                          cap_mask ? first : second, weights};
  return {detail::join_heads(cast(y, query.dtype()), query), keys, values,
          cast(stages.at(static_cast<int>(scores)), query.dtype())};
}

Op Attention::first_output_alone() const { return detail::PlannedAttention{*this}; }

}  // namespace ops

namespace detail {

void PlannedAttention::infer(Inference& types) const {
  types.refine_output(0, attended_shape(types, heads, key_heads));
}

AnyValue PlannedAttention::compose(AnyValue query, AnyValue key, AnyValue value, AnyValue mask,
                                   AnyValue past_keys, AnyValue past_values, AnyValue lengths,
                                   AnyValue starts) const {
  return Attention::compose(query, key, value, mask, past_keys, past_values, lengths, starts)[0];
}

std::vector<AnyValue> AttentionByFormulas::compose(AnyValue query, AnyValue key, AnyValue value,
                                                   AnyValue mask, AnyValue past_keys,
                                                   AnyValue past_values, AnyValue lengths,
                                                   AnyValue starts) const {
  Graph& g = query.graph();
  const AnyValue queries = split_heads(query, heads);
  const AnyValue keys = appended(past_keys, split_heads(key, key_heads));
  const AnyValue values = appended(past_values, split_heads(value, key_heads));
  const TensorType all{compute_type(query.dtype()),
                       queries.shape().slice(0, 3) + Shape{keys.shape()[2]}};
  std::vector<AnyValue> operands;
  const auto operand = [&](const AnyValue& x) {
    operands.push_back(reshape(x, Shape(Ints::filled(4 - x.shape().rank(), 1)) + x.shape()));
    return Traced::input(static_cast<int>(operands.size()), x.dtype());
  };
  std::optional<Traced> seen;
  const auto only_if = [&](const Traced& holds) { seen = seen ? *seen && holds : holds; };

  Traced score = Traced::input(0, all.element());
  if (!cap_mask) score = ops::capped(*this, score);
  if (mask) {
    const Traced given = operand(ops::mask_for(all, mask));
    const bool is_added = mask.dtype() != DType::boolean;
    only_if(is_added ? given != unseen : given);
    if (is_added) score += given;
  }
  if (cap_mask) score = ops::capped(*this, score);
  if (!starts) starts = size_value(g, past_keys ? past_keys.shape()[2].extent() : 0);
  const Traced at_key = operand(counting(g, {all.shape[3]}));
  const Traced lead = at_key - operand(step_positions(queries) + per_sequence(starts));
  if (ahead >= 0) only_if(lead <= ahead);
  if (behind >= 0) only_if(lead >= -behind);
  if (lengths) only_if(at_key < operand(per_sequence(lengths)));

  const AnyValue y = add_flex_attention(
      queries, ops::without_unused_rows(keys, lengths, mask),
      ops::without_unused_rows(values, lengths, mask), score, seen,
      [&](int input) { return ScoreOperand{operands[input - 1]}; }, scale);
  return {join_heads(y, query), keys, values, full(g, {query.dtype(), all.shape}, 0)};
}

}  // namespace detail
}  // namespace tenon
