#pragma once

/// Small decoders, and an oracle for their logits.

#include <numeric>

#include <tenon/ops/builtins.hpp>
#include <tenon/runtime/generator.hpp>
#include <tenon/runtime/model.hpp>

#include "support/support.hpp"

namespace tenon::test {

using Tokens = std::vector<std::int64_t>;

inline constexpr std::int64_t vocabulary = 11;

/// How a decoder appends to its cache. `masked` is `concat` with a mask that is computed from the
/// sizes, as Hugging Face exports it. The last is one that no pass knows.
enum class Spelling : std::uint8_t { concat, masked, attention, grouped, reversed };

/// [batch, 1, new, total]
inline AnyValue causal_penalties(const AnyValue& mask, const AnyValue& positions) {
  using namespace ops;
  Graph& g = mask.graph();
  const Op range = Op(Range{}).with_types({DType::i64}).deferring("limit");
  const AnyValue keys =
      g.value({g.add_node(range, {g.add(Reshape{}, g.add(ShapeOf{1, 2}, mask))})});
  const AnyValue is_earlier = keys <= g.add(Unsqueeze{{1, 3}}, positions);
  const AnyValue seen =
      g.add<float>(Cast{}, is_earlier) * g.add<float>(Cast{}, g.add(Unsqueeze{{1, 2}}, mask));
  return (seen - 1) * std::numeric_limits<float>::max();
}

/// Two layers, each with four heads of queries and two of keys.
inline Graph decoder(Spelling spelling, bool has_encoder = false, DType dtype = DType::f32) {
  using namespace ops;
  Graph g;
  const auto table = [&](const Ints& shape) -> AnyValue {
    return g.constant(Tensor::random(DType::f32, shape, g.size(), 0.5).cast(dtype));
  };
  const AnyValue ids = g.input<std::int64_t>("input_ids", {"batch", "new"});
  const AnyValue mask = g.input<std::int64_t>("attention_mask", {"batch", "total"});
  const AnyValue positions = g.input<std::int64_t>("position_ids", {"batch", "new"});
  AnyValue x = g.add(Gather{}, table({vocabulary, 16}), ids);
  x = x + g.add(Gather{}, table({400, 16}), positions);
  if (has_encoder)
    x = x +
        g.add(ReduceMean{{1}}, g.input<float>("encoder_hidden_states", {"batch", "frames", 16}));
  const AnyValue penalties = causal_penalties(mask, positions);
  std::vector<std::pair<std::string, AnyValue>> presents;
  for (const std::string layer : {".0.", ".1."}) {
    const auto heads = [&](std::int64_t count) -> AnyValue {
      const AnyValue projected = g.add(MatMul{}, x, table({16, count * 4}));
      return g.add(SwapAxes{1, 2}, g.add(Reshape{{0, 0, count, 4}, true}, projected));
    };
    const std::array added{heads(4), heads(2), heads(2)};
    std::array<AnyValue, 2> past;
    past[0] = g.input("past_key_values" + layer + "key", {dtype, {"batch", 2, "past", 4}});
    past[1] = g.input("past_key_values" + layer + "value", {dtype, {"batch", 2, "past", 4}});

    std::vector<AnyValue> y;
    if (spelling == Spelling::attention) {
      y = g.values(
          g.add_node(Attention{.ahead = 0}, {added[0], added[1], added[2], {}, past[0], past[1]}));
    } else if (spelling == Spelling::grouped) {
      const AnyValue pads =
          g.add(Concat{}, g.constant(Tensor(DType::i64, {1})), g.add(ShapeOf{1, 2}, ids));
      const auto padded = [&](const AnyValue& cache) {
        return g.value({g.add_node(Op(Pad{.axes = {2}}).deferring("pads"), {cache, {}, pads})});
      };
      const AnyValue lengths = g.add(ReduceSum{{1}, false}, mask);
      const AnyValue angles = table({400, 2});
      y = g.values(g.add_node(GroupQueryAttention{}, {added[0],
                                                      added[1],
                                                      added[2],
                                                      padded(past[0]),
                                                      padded(past[1]),
                                                      lengths,
                                                      {},
                                                      g.add(Cos{}, angles),
                                                      g.add(Sin{}, angles)}));
    } else {
      const auto joined = [&](int i) -> AnyValue {
        if (spelling != Spelling::reversed) return g.add(Concat{-2}, past[i], added[i + 1]);
        return -g.add(Concat{2}, -past[i], -added[i + 1]);
      };
      y = {{}, joined(0), joined(1)};
      const AnyValue start = g.add(ShapeOf{2, 3}, past[0]);
      y[0] = g.value(
          {spelling == Spelling::masked
               ? g.add_node(Attention{}, {added[0], y[1], y[2], penalties})
               : g.add_node(Attention{.ahead = 0}, {added[0], y[1], y[2], {}, {}, {}, {}, start})});
    }
    x = g.add(Tanh{}, x + g.add(Reshape{{0, 0, 16}, true}, g.add(SwapAxes{1, 2}, y[0])));
    presents.insert(presents.end(),
                    {{"present" + layer + "key", y[1]}, {"present" + layer + "value", y[2]}});
  }
  g.output("logits", g.add(MatMul{}, x, table({16, vocabulary})));
  for (const auto& [name, value] : presents) g.output(name, value);
  return g;
}

/// Those of the last token, from one plain run on the whole sequence with an empty cache.
inline Tensor logits_after(const Graph& g, const Tokens& tokens, NamedTensors inputs = {}) {
  const Ints line{1, std::ssize(tokens)};
  Tokens positions(tokens.size());
  std::iota(positions.begin(), positions.end(), 0);
  inputs.insert({{"input_ids", Tensor::of(line, tokens)},
                 {"attention_mask", Tensor::full(DType::i64, line, 1)},
                 {"position_ids", Tensor::of(line, positions)}});
  for (const NodeId id : g.inputs())
    inputs.emplace(g[id].name, Tensor(g.type({id}).element(), {1, 2, 0, 4}));
  const Tensor all =
      Model(g, {cpu({1, Isa::portable}), false}).run_named(inputs).at("logits").cast(DType::f32);
  const std::span last = all.values<float>().last(vocabulary);
  return floats({vocabulary}, {last.begin(), last.end()});
}

inline void check_logits(const Generator& generator, const Tensor& expected,
                         double tolerance = 1e-4) {
  check_close({Tensor::borrow(generator.logits(), {vocabulary})}, {expected}, tolerance);
}

}  // namespace tenon::test
