#include <tenon/ops/attention.hpp>
#include <tenon/ops/movement.hpp>
#include <tenon/ops/operators.hpp>

#include "ops/elementwise/formula.hpp"
#include "ops/sequences/heads.hpp"

namespace tenon::ops {
namespace {

/// The position of each step, as [batch, steps], if only that of the first is given.
AnyValue position_of_each(const AnyValue& positions, const Dim& steps) {
  if (positions.shape().rank() >= 2) {
    const Size given = positions.shape()[1].extent();
    if (same_size(given, steps.extent()) || given != 1) return positions;
  }
  Graph& g = positions.graph();
  return g.add(Reshape{{-1, 1}}, positions) + detail::counting(g, {steps});
}

/// A table as [batch, 1, steps, pairs].
AnyValue for_all_heads(const AnyValue& table) {
  require(table.shape().rank() == 3, "the tables must have three axes, or two with positions");
  return table.graph().add(Unsqueeze{{1}}, detail::widened(table));
}

}  // namespace

void RotaryEmbedding::infer(Inference& types) const { types.same_shape(0, 0); }

AnyValue RotaryEmbedding::compose(AnyValue x, AnyValue cosines, AnyValue sines,
                                  AnyValue positions) const {
  Graph& g = x.graph();
  const std::int64_t pairs = cosines.shape()[-1].size();
  require(pairs > 0, "the tables are empty");
  if (positions) {
    // What is left has a row for each step, so a back end may take it whole.
    positions = position_of_each(positions, x.shape()[-2]);
    return g.add(*this, x, g.add(Gather{}, cosines, positions), g.add(Gather{}, sines, positions));
  }
  const AnyValue whole =
      detail::split_heads(x, heads > 0 ? heads : x.shape()[-1].size() / (2 * pairs));
  const Shape shape = whole.shape();
  const std::int64_t size = shape[3].size();
  require(2 * pairs <= size, "a head of ", size, " elements has no ", pairs, " pairs");
  const AnyValue c = for_all_heads(cosines);
  const AnyValue s = for_all_heads(sines);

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
    parts = {detail::reshape(g.add(Concat{4}, parts), shape.slice(0, 3) + Shape{2 * pairs})};
  }
  if (2 * pairs < size) parts.push_back(part(2 * pairs, size, 1));
  return detail::join_heads(parts.size() > 1 ? g.add(Concat{3}, parts) : parts[0], x);
}

}  // namespace tenon::ops
