#include <tenon/ops/attention.hpp>
#include <tenon/ops/movement.hpp>
#include <tenon/ops/operators.hpp>

#include "ops/elementwise/formula.hpp"
#include "ops/sequences/heads.hpp"

namespace tenon::ops {
namespace {

/// The rows of a table for each step, as [batch, 1, steps, pairs].
AnyValue rows_by_step(AnyValue table, AnyValue positions, std::int64_t steps) {
  Graph& g = table.graph();
  if (positions) {
    if (positions.shape().rank() < 2 || positions.shape()[1].size() == 1) {
      positions = g.add(Reshape{{-1, 1}}, positions);
      positions = positions + detail::counting(g, {steps});
    }
    table = g.add(Gather{}, table, positions);
  }
  require(table.shape().rank() == 3, "the tables must have three axes, or two with positions");
  return g.add(Unsqueeze{{1}}, detail::widened(table));
}

}  // namespace

void RotaryEmbedding::infer(Inference& types) const { types.same_shape(0, 0); }

AnyValue RotaryEmbedding::compose(AnyValue x, AnyValue cosines, AnyValue sines,
                                  AnyValue positions) const {
  Graph& g = x.graph();
  const std::int64_t pairs = cosines.shape()[-1].size();
  require(pairs > 0, "the tables are empty");
  const AnyValue whole =
      detail::split_heads(x, heads > 0 ? heads : x.shape()[-1].size() / (2 * pairs));
  const Ints shape = whole.shape().sizes();
  require(2 * pairs <= shape[3], "a head of ", shape[3], " elements has no ", pairs, " pairs");
  const AnyValue c = rows_by_step(cosines, positions, shape[2]);
  const AnyValue s = rows_by_step(sines, positions, shape[2]);

  const auto part = [&](std::int64_t start, std::int64_t end, std::int64_t step) -> AnyValue {
    return g.add(Slice{{start}, {end}, {3}, {step}}, whole);
  };
  // Each pair is a complex number, which is multiplied by cosine + i sine.
  const AnyValue re = interleaved ? part(0, 2 * pairs, 2) : part(0, pairs, 1);
  const AnyValue im = interleaved ? part(1, 2 * pairs, 2) : part(pairs, 2 * pairs, 1);
  std::vector parts{
      detail::formula([](auto re, auto im, auto c, auto s) { return c * re - s * im; }, re, im, c,
                      s),
      detail::formula([](auto re, auto im, auto c, auto s) { return s * re + c * im; }, re, im, c,
                      s)};
  require(parts[0].shape().admits(re.shape()), "the tables must have a row for each step of x");
  if (interleaved) {
    for (AnyValue& each : parts) each = g.add(Unsqueeze{{4}}, each);
    parts = {detail::reshape(g.add(Concat{4}, parts), shape.slice(0, 3) + Ints{2 * pairs})};
  }
  if (2 * pairs < shape[3]) parts.push_back(part(2 * pairs, shape[3], 1));
  return detail::join_heads(parts.size() > 1 ? g.add(Concat{3}, parts) : parts[0], x);
}

}  // namespace tenon::ops
