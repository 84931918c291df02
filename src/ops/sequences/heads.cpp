#include "ops/sequences/heads.hpp"

#include <tenon/ops/movement.hpp>
#include <tenon/ops/operators.hpp>
#include <tenon/ops/reduction.hpp>

#include "ops/elementwise/formula.hpp"

namespace tenon::detail {

Shape by_heads(const Shape& x, std::int64_t heads) {
  if (x.rank() == 4) return x;
  require(x.rank() == 3, "a sequence must have three or four axes, got ", x);
  require(heads > 0, "a sequence with three axes needs a number of heads");
  if (!x[2].has_extent()) return {x[0], heads, x[1], {}};
  require(is_equal(x[2].extent() % heads, 0).value_or(true), x[2],
          " elements cannot be split into ", heads, " heads");
  return {x[0], heads, x[1], x[2].extent() / heads};
}

AnyValue split_heads(const AnyValue& x, std::int64_t heads) {
  if (x.shape().rank() == 4) return x;
  const Shape y = by_heads(x.shape(), heads);
  return transpose(reshape(x, {y[0], y[2], y[1], y[3]}), heads_and_steps_swapped);
}

AnyValue join_heads(const AnyValue& x, const AnyValue& like) {
  if (like.shape().rank() == 4) return x;
  const AnyValue by_steps = transpose(x, heads_and_steps_swapped);
  return reshape(by_steps, by_steps.shape().merged({1, 2}));
}

AnyValue stacked_heads(const AnyValue& x, const Dim& groups) {
  const Shape from = x.shape();
  if (same_size(from[1].extent(), groups.extent())) return x;
  const Size stacked = from[1].extent() / groups.extent() * from[2].extent();
  return reshape(x, {from[0], groups, stacked, from[3]});
}

AnyValue grouped_product(const ops::MatMul& op, const AnyValue& a, const AnyValue& b) {
  const Shape from = a.shape();
  const AnyValue rows = stacked_heads(a, b.shape()[1]);
  const AnyValue product = a.graph().add(op, rows, widened(b));
  if (rows.entry() == a.entry()) return product;
  return reshape(product, {from[0], from[1], from[2], product.shape()[3]});
}

std::pair<AnyValue, AnyValue> softmax_fraction(const AnyValue& scores) {
  Graph& g = scores.graph();
  const AnyValue peak = g.add(ops::StopGradient{}, g.add(ops::ReduceMax{{3}}, scores));
  const AnyValue shift = formula([](auto p) { return math::where(p == unseen, 0, p); }, peak);
  const AnyValue powers = g.add(ops::Exp{}, scores - shift);
  const AnyValue total = g.add(ops::ReduceSum{{3}}, powers);
  return {powers, formula([](auto t) { return math::where(t == 0, 1, t); }, total)};
}

AnyValue appended(const AnyValue& past, const AnyValue& x) {
  return past ? x.graph().add(ops::Concat{2}, std::vector{past, x}) : x;
}

AnyValue per_sequence(const AnyValue& numbers) {
  return reshape(numbers, {numbers.shape().volume(), 1, 1, 1});
}

AnyValue step_positions(const AnyValue& x) { return counting(x.graph(), {x.shape()[2], 1}); }

AnyValue masked_fill(const AnyValue& x, const AnyValue& condition, double number) {
  return formula([=](auto x, auto holds) { return math::where(holds, number, x); }, x, condition);
}

AnyValue with_finite_padding(const AnyValue& x, const AnyValue& is_padding) {
  const auto cleaned = [](auto x, auto is_padding) {
    return math::where(is_padding, math::where(math::abs(x) < HUGE_VAL, x, 0), x);
  };
  return formula(cleaned, x, is_padding);
}

Shape attended_shape(const Ports& ports, std::int64_t heads, std::int64_t key_heads) {
  Shape y = ports.input(0);
  const Dim width = by_heads(ports.input(2), key_heads)[3];
  y[-1] = y.rank() == 4 ? width : width.has_extent() ? Dim(width.extent() * heads) : Dim();
  return y;
}

void require_shared_heads(const Dim& heads, const Dim& key_heads) {
  const Size own = heads.extent();
  const Size shared = key_heads.extent();
  require(shared > 0 && (same_size(own, shared) || own % shared == 0), heads,
          " heads cannot share ", key_heads, " heads of keys");
}

void infer_attention(Inference& types, std::int64_t heads, std::int64_t key_heads, bool appends) {
  require(types.has_input(4) == types.has_input(5), "past keys and past values go together");
  types.same_rank(0, 0);
  const Shape q = by_heads(types.input(0), heads);
  const Shape k = by_heads(types.input(1), key_heads);
  const Shape v = by_heads(types.input(2), key_heads);
  require(k.admits({q[0], v[1], v[2], q[3]}) && v[0].admits(q[0]), "by heads, the query is ", q,
          ", which does not go with the key ", k, " and the value ", v);
  Dim total = types.has_input(4) ? types.input(4)[2] : k[2];
  if (types.has_input(4) && appends) {
    total = total.has_extent() && k[2].has_extent() ? Dim(total.extent() + k[2].extent()) : Dim();
  }
  types.refine_output(0, attended_shape(types, heads, key_heads));
  types.refine_output(1, {k[0], k[1], total, k[3]});
  types.refine_output(2, {v[0], v[1], total, v[3]});
  types.refine_output(3, {q[0], q[1], q[2], total});
  require_shared_heads(q[1], k[1]);
}

}  // namespace tenon::detail
