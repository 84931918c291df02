#include <cmath>

#include <tenon/ops/attention.hpp>
#include <tenon/ops/linear.hpp>
#include <tenon/ops/movement.hpp>
#include <tenon/ops/normalisation.hpp>
#include <tenon/ops/operators.hpp>
#include <tenon/ops/reduction.hpp>

#include "ops/elementwise/formula.hpp"
#include "ops/movement/open_sizes.hpp"
#include "ops/sequences/heads.hpp"
#include "ops/sequences/planned_attention.hpp"

namespace tenon {

template detail::Records detail::records(decltype(ops::attention)&);

namespace ops {
namespace {

using detail::cast;
using detail::counting;
using detail::formula;
using detail::masked_fill;
using detail::per_sequence;
using detail::reshape;
using detail::widened;

/// The score of a key that a query does not see.
constexpr double unseen = -std::numeric_limits<double>::infinity();

/// The heads of `a` that share one of `b` are stacked as more rows, so that `b` is not repeated.
AnyValue grouped_product(const MatMul& op, const AnyValue& a, const AnyValue& b) {
  const Shape from = a.shape();
  const Dim groups = b.shape()[1];
  if (same_size(from[1].extent(), groups.extent())) return a.graph().add(op, a, widened(b));
  const Size stacked = from[1].extent() / groups.extent() * from[2].extent();
  const AnyValue rows = reshape(a, {from[0], groups, stacked, from[3]});
  const AnyValue product = a.graph().add(op, rows, widened(b));
  return reshape(product, {from[0], from[1], from[2], product.shape()[3]});
}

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

AnyValue with_mask(const AnyValue& scores, AnyValue mask) {
  Graph& g = scores.graph();
  const bool is_boolean = mask.dtype() == DType::boolean;
  if (!is_boolean) mask = cast(mask, scores.dtype());
  const Size keys = scores.shape()[3].extent();
  if (const Size covered = keys_covered(mask, keys); !same_size(covered, keys)) {
    const Tensor rest = Tensor::full(mask.dtype(), {}, is_boolean ? 0 : -HUGE_VALL);
    mask = detail::add_with_sizes(g, Pad{.axes = {-1}}, {mask, g.constant(rest)},
                                  {{"pads", {0, keys - covered}}});
  }
  require(broadcast(scores.shape(), mask.shape()).admits(scores.shape()),
          "the mask must broadcast to ", scores.shape());
  const auto if_seen = [](auto score, auto seen) { return math::where(seen, score, unseen); };
  return is_boolean ? formula(if_seen, scores, mask) : scores + mask;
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

AnyValue with_cap(const Attention& op, const AnyValue& scores) {
  const auto capped = [&](auto s) {
    const auto bounded = op.cap * math::tanh(s / op.cap);
    // A cap that follows the mask must not bring hidden keys back into view.
    return op.cap_mask ? math::where(s == unseen, s, bounded) : bounded;
  };
  return op.cap > 0 ? formula(capped, scores) : scores;
}

/// The numerators and the denominator of a Softmax that gives zeros where every key is hidden.
std::pair<AnyValue, AnyValue> softmax_fraction(const AnyValue& scores) {
  Graph& g = scores.graph();
  const AnyValue peak = g.add(StopGradient{}, g.add(ReduceMax{{3}}, scores));
  const AnyValue shift = formula([](auto p) { return math::where(p == unseen, 0, p); }, peak);
  const AnyValue powers = g.add(Exp{}, scores - shift);
  const AnyValue total = g.add(ReduceSum{{3}}, powers);
  return {powers, formula([](auto t) { return math::where(t == 0, 1, t); }, total)};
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

}  // namespace detail
}  // namespace tenon
