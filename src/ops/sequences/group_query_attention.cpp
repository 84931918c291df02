#include <tenon/ops/attention.hpp>
#include <tenon/ops/indexing.hpp>
#include <tenon/ops/movement.hpp>
#include <tenon/ops/operators.hpp>
#include <tenon/ops/reduction.hpp>

#include "ops/elementwise/formula.hpp"
#include "ops/movement/open_sizes.hpp"
#include "ops/sequences/heads.hpp"

namespace tenon::ops {
namespace {

/// The weight that is left to each query's keys once its head's sink has joined their softmax.
AnyValue share_beside_sinks(const AnyValue& scores, const std::vector<double>& sinks) {
  Graph& g = scores.graph();
  const AnyValue sink =
      g.constant(Tensor::of({std::ssize(sinks), 1, 1}, sinks).cast(scores.dtype()));
  const AnyValue peak = g.add(Max{}, g.add(ReduceMax{{-1}}, scores), sink);
  const AnyValue total = g.add(ReduceSum{{-1}}, g.add(Exp{}, scores - peak));
  return total / (total + g.add(Exp{}, sink - peak));
}

}  // namespace

void GroupQueryAttention::infer(Inference& types) const {
  require(types.has_input(7) == types.has_input(8), "cosines and sines go together");
  require(causal || window < 0, "only causal attention can have a window");
  require(sinks.size() <= 1 || types.input(0)[1].admits(sinks.size()), "there are ", sinks.size(),
          " sinks for ", types.input(0)[1], " heads");
  const Dim added = types.input(1)[2];
  require(added.admits(types.input(0)[2]) || added.admits(0),
          "the key must have as many steps as the query, or none");
}

std::vector<AnyValue> GroupQueryAttention::compose(AnyValue query, AnyValue key, AnyValue value,
                                                   AnyValue past_keys, AnyValue past_values,
                                                   AnyValue lengths, AnyValue score_bias,
                                                   AnyValue cosines, AnyValue sines,
                                                   AnyValue positions) const {
  Graph& g = query.graph();
  const Size steps = query.shape()[2].extent();
  const Size added_steps = key.shape()[2].extent();
  const AnyValue step_count = detail::size_value(g, steps);
  // Without new keys, a layer attends to a cache that an earlier layer has filled.
  const bool adds_keys = added_steps > 0;
  const AnyValue starts = detail::formula(
      [](auto n, auto steps) { return math::max(n - steps, 0); }, lengths, step_count);
  if (cosines) {
    if (!positions) positions = g.add(Unsqueeze{{1}}, starts) + detail::counting(g, {steps});
    cosines = g.add(Gather{}, cosines, positions);
    sines = g.add(Gather{}, sines, positions);
  }

  // A single step is never padding, and causality alone hides the rest of the cache from it. That
  // spares decoding a second pass over the cache.
  const bool is_single = steps == 1;
  const auto cleaned = [&](const AnyValue& x) {
    if (is_single) return x;
    const AnyValue is_padding = detail::step_positions(x) >= detail::per_sequence(lengths - starts);
    return detail::with_finite_padding(x, is_padding);
  };
  const auto rotated = [&](const AnyValue& x) -> AnyValue {
    if (!cosines || x.shape()[2].extent() != steps) return x;
    return g.add(RotaryEmbedding{.interleaved = interleaved}, x, detail::cast(cosines, x.dtype()),
                 detail::cast(sines, x.dtype()));
  };
  const auto written = [&](const AnyValue& past, const AnyValue& added) {
    const AnyValue cache = g.add(TensorScatter{}, past, added, starts);
    const AnyValue ends = detail::per_sequence(adds_keys ? AnyValue(starts + step_count) : lengths);
    return detail::masked_fill(cache, detail::step_positions(cache) >= ends, 0);
  };
  const AnyValue queries = rotated(detail::widened(cleaned(query)));
  const AnyValue keys = written(past_keys, rotated(cleaned(key)));
  const AnyValue values = written(past_values, cleaned(value));

  AnyValue seen = is_single ? AnyValue() : lengths;
  if (window == 0) seen = lengths * 0;
  const Attention attention{.scale = scale,
                            .behind = window > 0 ? window - 1 : -1,
                            .ahead = causal || is_single ? 0 : -1,
                            .cap = cap,
                            .scores = Attention::Stage::masked};
  const NodeId y = g.add_node(
      attention,
      {queries, detail::widened(keys), detail::widened(values), score_bias, {}, {}, seen, starts});
  const AnyValue attended =
      sinks.empty() ? g.value({y}) : g.value({y}) * share_beside_sinks(g.value({y, 3}), sinks);
  return {detail::cast(attended, query.dtype()), keys, values};
}

}  // namespace tenon::ops
