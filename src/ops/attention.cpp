#include <cmath>

#include <tenon/ops/attention.hpp>
#include <tenon/ops/linear.hpp>
#include <tenon/ops/movement.hpp>
#include <tenon/ops/normalisation.hpp>
#include <tenon/ops/operators.hpp>
#include <tenon/ops/reduction.hpp>

#include "ops/formula.hpp"

namespace tenon {

template detail::Records detail::records(decltype(ops::attention)&);

namespace ops {
namespace {

using detail::cast;
using detail::counting;
using detail::formula;
using detail::reshape;
using detail::transpose;
using detail::widened;

constexpr double unseen = -std::numeric_limits<double>::infinity();
constexpr Ints heads_and_steps_swapped{0, 2, 1, 3};

/// [batch, heads, steps, size], whichever form `x` has.
Shape by_heads(const Shape& x, std::int64_t heads) {
  if (x.rank() == 4) return x;
  require(x.rank() == 3, "a sequence must have three or four axes, got ", x);
  require(heads > 0, "a sequence with three axes needs a number of heads");
  if (!x[2].known()) return {x[0], heads, x[1], {}};
  require(x[2].size() % heads == 0, x[2], " elements cannot be split into ", heads, " heads");
  return {x[0], heads, x[1], x[2].size() / heads};
}

AnyValue split_heads(const AnyValue& x, std::int64_t heads) {
  if (x.shape().rank() == 4) return x;
  const Ints y = by_heads(x.shape(), heads).sizes();
  return transpose(reshape(x, {y[0], y[2], y[1], y[3]}), heads_and_steps_swapped);
}

/// `x` in the form of `like`.
AnyValue join_heads(const AnyValue& x, const AnyValue& like) {
  if (like.shape().rank() == 4) return x;
  const Ints from = x.shape().sizes();
  return reshape(transpose(x, heads_and_steps_swapped), {from[0], from[2], from[1] * from[3]});
}

AnyValue after(const AnyValue& past, const AnyValue& x) {
  return past ? x.graph().add(Concat{2}, std::vector{past, x}) : x;
}

/// The heads of `a` that share one of `b` are stacked as more rows, so that `b` is not repeated.
AnyValue grouped_product(const MatMul& op, const AnyValue& a, const AnyValue& b) {
  const Ints from = a.shape().sizes();
  const std::int64_t groups = b.shape()[1].size();
  const AnyValue rows = reshape(a, {from[0], groups, from[1] / groups * from[2], from[3]});
  const AnyValue product = a.graph().add(op, rows, widened(b));
  return reshape(product, {from[0], from[1], from[2], product.shape()[3].size()});
}

AnyValue only_where(const AnyValue& seen, const AnyValue& scores) {
  return formula([](auto score, auto seen) { return math::where(seen, score, unseen); }, scores,
                 seen);
}

AnyValue with_mask(const AnyValue& scores, AnyValue mask) {
  Graph& g = scores.graph();
  const bool is_boolean = mask.dtype() == DType::boolean;
  if (!is_boolean) mask = cast(mask, scores.dtype());
  const std::int64_t keys = scores.shape()[3].size();
  const std::int64_t covered = mask.shape().rank() > 0 ? mask.shape()[-1].size() : 1;
  if (covered != 1 && covered < keys) {
    const Tensor rest = Tensor::full(mask.dtype(), {}, is_boolean ? 0 : unseen);
    mask = g.add(Pad{{0, keys - covered}, {-1}}, mask, g.constant(rest));
  }
  require(broadcast(scores.shape(), mask.shape()).admits(scores.shape()),
          "the mask must broadcast to ", scores.shape());
  return is_boolean ? only_where(mask, scores) : scores + mask;
}

/// Hides the keys that are outside a query's window, or beyond their sequence's length.
AnyValue with_limits(const Attention& op, AnyValue scores, const AnyValue& starts,
                     const AnyValue& lengths) {
  Graph& g = scores.graph();
  const auto by_batch = [](const AnyValue& x) {
    return reshape(x, {x.shape().element_count(), 1, 1, 1});
  };
  const AnyValue keys = counting(g, {scores.shape()[3].size()});
  const AnyValue queries = counting(g, {scores.shape()[2].size(), 1});
  const AnyValue lead = keys - (queries + by_batch(starts));
  if (op.ahead >= 0) scores = only_where(lead <= op.ahead, scores);
  if (op.behind >= 0) scores = only_where(lead >= -op.behind, scores);
  return lengths ? only_where(keys < by_batch(lengths), scores) : scores;
}

AnyValue with_cap(const AnyValue& scores, float cap) {
  // Otherwise the cap would bring hidden keys back into view.
  const auto capped = [&](auto s) {
    return math::where(s == unseen, s, cap * math::tanh(s / cap));
  };
  return cap > 0 ? formula(capped, scores) : scores;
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

/// The rows of a table for each step, as [batch, 1, steps, pairs].
AnyValue rows_by_step(AnyValue table, AnyValue positions, std::int64_t steps) {
  Graph& g = table.graph();
  if (positions) {
    if (positions.shape().rank() < 2 || positions.shape()[1].size() == 1) {
      positions = g.add(Reshape{{-1, 1}}, positions);
      positions = positions + counting(g, {steps});
    }
    table = g.add(Gather{}, table, positions);
  }
  require(table.shape().rank() == 3, "the tables must have three axes, or two with positions");
  return g.add(Unsqueeze{{1}}, widened(table));
}

}  // namespace

void Attention::infer(Inference& types) const {
  require(types.has_input(4) == types.has_input(5), "past keys and past values go together");
  types.same_rank(0, 0);
  const Shape q = by_heads(types.input(0), heads);
  const Shape k = by_heads(types.input(1), key_heads);
  const Shape v = by_heads(types.input(2), key_heads);
  require(k.admits({q[0], v[1], v[2], q[3]}) && v[0].admits(q[0]), "by heads, the query is ", q,
          ", which does not go with the key ", k, " and the value ", v);
  for (const int i : {6, 7}) {
    require(!types.has_input(i) || types.input(i)[0].admits(q[0]),
            "lengths and starts must have one element for each sequence");
  }
  Dim total = k[2];
  if (types.has_input(4)) {
    const Dim& past = types.input(4)[2];
    total = past.known() && total.known() ? Dim(past.size() + total.size()) : Dim();
  }
  const Dim joined = v[3].known() ? Dim(detail::checked_multiply(heads, v[3].size())) : Dim();
  types.refine_output(
      0, types.input(0).rank() == 3 ? Shape{q[0], q[2], joined} : Shape{q[0], q[1], q[2], v[3]});
  types.refine_output(1, {k[0], k[1], total, k[3]});
  types.refine_output(2, {v[0], v[1], total, v[3]});
  types.refine_output(3, {q[0], q[1], q[2], total});
  require(k[1].size() > 0 && q[1].size() % k[1].size() == 0, q[1], " heads cannot share ", k[1],
          " heads of keys");
}

std::vector<AnyValue> Attention::compose(AnyValue query, AnyValue key, AnyValue value,
                                         AnyValue mask, AnyValue past_keys, AnyValue past_values,
                                         AnyValue lengths, AnyValue starts) const {
  const AnyValue queries = widened(split_heads(query, heads));
  const AnyValue keys = after(past_keys, split_heads(key, key_heads));
  const AnyValue values = after(past_values, split_heads(value, key_heads));
  if (!starts) {
    starts = query.graph().constant(Tensor::scalar(past_keys ? past_keys.shape()[2].size() : 0));
  }
  const double factor = scale != 0 ? scale : 1 / std::sqrt(queries.shape()[3].size());
  const auto masking = [&](const AnyValue& s) {
    return with_limits(*this, mask ? with_mask(s, mask) : s, starts, lengths);
  };

  const AnyValue product = grouped_product({.transpose_b = true}, queries, keys) * factor;
  const AnyValue first = cap_mask ? masking(product) : with_cap(product, cap);
  const AnyValue second = cap_mask ? with_cap(first, cap) : masking(first);
  const bool sees_all = !mask && !lengths && ahead < 0 && behind < 0;
  const auto [powers, total] = softmax_fraction(second);
  const AnyValue weights = sees_all ? query.graph().add(Softmax{}, second) : powers / total;
  // Dividing last, since a value mostly has fewer elements than there are keys.
  const AnyValue y =
      sees_all ? grouped_product({}, weights, values) : grouped_product({}, powers, values) / total;

  const std::array stages{product, cap_mask ? second : first, cap_mask ? first : second, weights};
  return {join_heads(cast(y, query.dtype()), query), keys, values,
          cast(stages.at(static_cast<int>(scores)), query.dtype())};
}

void RotaryEmbedding::infer(Inference& types) const { types.same_shape(0, 0); }

AnyValue RotaryEmbedding::compose(AnyValue x, AnyValue cosines, AnyValue sines,
                                  AnyValue positions) const {
  Graph& g = x.graph();
  const std::int64_t pairs = cosines.shape()[-1].size();
  require(pairs > 0, "the tables are empty");
  const AnyValue whole = split_heads(x, heads > 0 ? heads : x.shape()[-1].size() / (2 * pairs));
  const Ints shape = whole.shape().sizes();
  require(2 * pairs <= shape[3], "a head of ", shape[3], " elements has no ", pairs, " pairs");
  const AnyValue c = rows_by_step(cosines, positions, shape[2]);
  const AnyValue s = rows_by_step(sines, positions, shape[2]);

  const auto part = [&](std::int64_t start, std::int64_t end, std::int64_t step) -> AnyValue {
    return g.add(Slice{{start}, {end}, {3}, {step}}, whole);
  };
  const AnyValue re = interleaved ? part(0, 2 * pairs, 2) : part(0, pairs, 1);
  const AnyValue im = interleaved ? part(1, 2 * pairs, 2) : part(pairs, 2 * pairs, 1);
  std::vector parts{
      formula([](auto re, auto im, auto c, auto s) { return c * re - s * im; }, re, im, c, s),
      formula([](auto re, auto im, auto c, auto s) { return s * re + c * im; }, re, im, c, s)};
  require(parts[0].shape().admits(re.shape()), "the tables must have a row for each step of x");
  if (interleaved) {
    for (AnyValue& each : parts) each = g.add(Unsqueeze{{4}}, each);
    parts = {reshape(g.add(Concat{4}, parts), shape.slice(0, 3) + Ints{2 * pairs})};
  }
  if (2 * pairs < shape[3]) parts.push_back(part(2 * pairs, shape[3], 1));
  return join_heads(parts.size() > 1 ? g.add(Concat{3}, parts) : parts[0], x);
}

}  // namespace ops
}  // namespace tenon
