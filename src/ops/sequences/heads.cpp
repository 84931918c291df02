#include "ops/sequences/heads.hpp"

#include <tenon/ops/movement.hpp>

#include "ops/elementwise/formula.hpp"

namespace tenon::detail {
namespace {

constexpr Ints heads_and_steps_swapped{0, 2, 1, 3};

/// The shape of `split_heads`.
Shape by_heads(const Shape& x, std::int64_t heads) {
  if (x.rank() == 4) return x;
  require(x.rank() == 3, "a sequence must have three or four axes, got ", x);
  require(heads > 0, "a sequence with three axes needs a number of heads");
  if (!x[2].known()) return {x[0], heads, x[1], {}};
  require(x[2].size() % heads == 0, x[2], " elements cannot be split into ", heads, " heads");
  return {x[0], heads, x[1], x[2].size() / heads};
}

}  // namespace

AnyValue split_heads(const AnyValue& x, std::int64_t heads) {
  if (x.shape().rank() == 4) return x;
  const Ints y = by_heads(x.shape(), heads).sizes();
  return transpose(reshape(x, {y[0], y[2], y[1], y[3]}), heads_and_steps_swapped);
}

AnyValue join_heads(const AnyValue& x, const AnyValue& like) {
  if (like.shape().rank() == 4) return x;
  const Ints from = x.shape().sizes();
  return reshape(transpose(x, heads_and_steps_swapped), {from[0], from[2], from[1] * from[3]});
}

AnyValue appended(const AnyValue& past, const AnyValue& x) {
  return past ? x.graph().add(ops::Concat{2}, std::vector{past, x}) : x;
}

AnyValue per_sequence(const AnyValue& numbers) {
  return reshape(numbers, {numbers.shape().element_count(), 1, 1, 1});
}

AnyValue step_positions(const AnyValue& x) { return counting(x.graph(), {x.shape()[2].size(), 1}); }

AnyValue masked_fill(const AnyValue& x, const AnyValue& condition, double number) {
  return formula([=](auto x, auto holds) { return math::where(holds, number, x); }, x, condition);
}

AnyValue with_finite_padding(const AnyValue& x, const AnyValue& is_padding) {
  const auto cleaned = [](auto x, auto is_padding) {
    return math::where(is_padding, math::where(math::abs(x) < HUGE_VAL, x, 0), x);
  };
  return formula(cleaned, x, is_padding);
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
    total = total.known() && k[2].known() ? Dim(total.size() + k[2].size()) : Dim();
  }
  const Dim joined = v[3].known() ? Dim(checked_multiply(heads, v[3].size())) : Dim();
  types.refine_output(
      0, types.input(0).rank() == 3 ? Shape{q[0], q[2], joined} : Shape{q[0], q[1], q[2], v[3]});
  types.refine_output(1, {k[0], k[1], total, k[3]});
  types.refine_output(2, {v[0], v[1], total, v[3]});
  types.refine_output(3, {q[0], q[1], q[2], total});
  require(k[1].size() > 0 && q[1].size() % k[1].size() == 0, q[1], " heads cannot share ", k[1],
          " heads of keys");
}

}  // namespace tenon::detail
