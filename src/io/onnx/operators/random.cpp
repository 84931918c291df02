/// The ONNX operators that draw random numbers.

#include "io/onnx/operators/random.hpp"

#include <numbers>

#include <tenon/io/onnx.hpp>

#include "graph/replay.hpp"
#include "graph/subgraphs.hpp"
#include "io/onnx/node.hpp"
#include "io/onnx/tensor.hpp"
#include "ops/elementwise/formula.hpp"

namespace tenon::detail::onnx {
namespace {

using namespace ops;
using Values = NodeImport::Values;

/// Uniform numbers from 0 up to 1, in f32. With a seed, they are the same on every run; an operator
/// that needs two independent sets asks for two values of `stream`.
AnyValue unit_numbers(NodeImport& node, const AnyValue& shape, std::int64_t stream = 0) {
  const auto seed = std::bit_cast<std::int64_t>(node.get("seed", 0.0));
  const AnyValue draw =
      node.find("seed") ? node.graph().constant(Tensor::scalar(stream)) : node.apply(Entropy{}, {});
  return node.apply(Op(RandomUniform{.seed = seed}).deferring("shape"), {draw, shape});
}

DType dtype_or(NodeImport& node, DType fallback) {
  return dtype_from_code(node.get("dtype", code_of_dtype(fallback)));
}

AnyValue uniform(NodeImport& node, const AnyValue& shape) {
  const double low = node.get("low", 0.0);
  const double range = node.get("high", 1.0) - low;
  return formula([&](auto u) { return low + range * u; }, unit_numbers(node, shape));
}

/// By the Box-Muller transform.
AnyValue normal(NodeImport& node, const AnyValue& shape) {
  const double mean = node.get("mean", 0.0);
  const double scale = node.get("scale", 1.0);
  const auto body = [&](auto u, auto v) {
    return mean + scale * math::sqrt(-2 * math::log(1 - u)) * math::cos(2 * std::numbers::pi * v);
  };
  const AnyValue first = unit_numbers(node, shape);
  return formula(body, first, unit_numbers(node, shape, 1));
}

template <auto Distribution>
Values of_shape(NodeImport& node) {
  const auto sizes = node.get<std::vector<std::int64_t>>("shape", {});
  const AnyValue shape = node.graph().constant(Tensor::of({std::ssize(sizes)}, sizes));
  return {cast(Distribution(node, shape), dtype_or(node, DType::f32))};
}

template <auto Distribution>
Values like_input(NodeImport& node) {
  const AnyValue x = node.input(0);
  return {cast(Distribution(node, node.apply(ShapeOf{}, {x})), dtype_or(node, x.dtype()))};
}

AnyValue bernoulli(NodeImport& node, const AnyValue& shape) {
  return unit_numbers(node, shape) < cast(node.input(0), DType::f32);
}

/// By inverting the distribution: the class is the number of cumulative probabilities that a
/// uniform number reaches.
Values multinomial(NodeImport& node) {
  const Graph::Scope scope = node.scope();
  Graph& g = node.graph();
  const AnyValue logits = cast(node.input(0), DType::f64);
  const AnyValue totals = g.add(Unsqueeze{{1}}, g.add(CumSum{1}, g.add(Softmax{}, logits)));
  const AnyValue samples =
      g.constant(Tensor::of<std::int64_t>({2}, {node.get<std::int64_t>("sample_size", 1), 1}));
  const AnyValue shape = g.add(Concat{}, Values{g.add(ShapeOf{0, 1}, logits), samples});
  const AnyValue passed = cast(unit_numbers(node, shape), DType::f64) >= totals;
  const AnyValue classes = g.add(ReduceSum{{2}, false}, cast(passed, DType::i64));
  return {cast(classes, dtype_or(node, DType::i32))};
}

/// `Op::is` would miss one whose shape is computed.
bool is_draw(const Op& op) {
  return op.record().tag == &type_tag<RandomUniform> || op.is<DropoutMask>();
}

bool holds_draws(const Op& op) {
  return std::ranges::any_of(subgraphs(op),
                             [](const auto& held) { return draws_numbers(*held.second); });
}

}  // namespace

bool draws_numbers(const Graph& graph) {
  return std::ranges::any_of(
      graph.order(), [&](NodeId id) { return is_draw(graph[id].op) || holds_draws(graph[id].op); });
}

Graph with_trip_input(const Subgraph& body) {
  const Graph& source = *body;
  Graph target = blank_like(source);
  Values inputs;
  for (const NodeId id : source.inputs()) {
    inputs.push_back(target.value({target.copy_node(source[id], {})}));
  }
  const AnyValue trip = target.input(target.unique_name(Input{}, "trip"), {DType::i64, Shape()});
  // A large odd factor keeps the draws of different streams and of nested loops apart.
  const auto mixed = [](auto draw, auto number) { return draw * 0x2545F4914F6CDD1D + number; };
  const auto translate = [&](NodeId id, Values arguments) {
    Node node = source[id];
    if (is_draw(node.op)) arguments[0] = formula(mixed, arguments[0], trip);
    if (holds_draws(node.op)) {
      node.op = map_subgraphs(node.op, with_trip_input);
      arguments.push_back(trip);
    }
    node.name = target.unique_name(node.op, node.name);
    return target.values(target.copy_node(node, arguments));
  };
  finish_like(target, source, replay(source, target, inputs, translate));
  return target;
}

std::vector<Mapping> randomness() {
  return {{"RandomUniform", of_shape<uniform>},     {"RandomUniformLike", like_input<uniform>},
          {"RandomNormal", of_shape<normal>},       {"RandomNormalLike", like_input<normal>},
          {"Bernoulli", like_input<bernoulli>, 15}, {"Multinomial", multinomial, 7}};
}

}  // namespace tenon::detail::onnx
