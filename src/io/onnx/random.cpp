/// The ONNX operators that draw random numbers.

#include <numbers>

#include <tenon/io/onnx.hpp>

#include "io/onnx/node.hpp"
#include "io/onnx/tensor.hpp"
#include "ops/formula.hpp"

namespace tenon::detail::onnx {
namespace {

using namespace ops;
using Values = NodeImport::Values;

/// From 0 up to 1, in f32. With a seed, every run gives the same numbers, and each `stream` others.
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

/// Counts the classes whose running total of weights a random share of the whole reaches.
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

}  // namespace

std::vector<Mapping> randomness() {
  return {{"RandomUniform", of_shape<uniform>},     {"RandomUniformLike", like_input<uniform>},
          {"RandomNormal", of_shape<normal>},       {"RandomNormalLike", like_input<normal>},
          {"Bernoulli", like_input<bernoulli>, 15}, {"Multinomial", multinomial, 7}};
}

}  // namespace tenon::detail::onnx
