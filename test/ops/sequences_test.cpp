/// What lies beyond the length of a sequence must change neither an output nor a gradient, and
/// recurrent layers must take sequences of any length.

#include <algorithm>
#include <cfloat>
#include <cmath>

#include <tenon/tenon.hpp>

#include "support/onnx_writer.hpp"
#include "support/support.hpp"

namespace tenon::test {
namespace {

using namespace ops;
using Values = std::vector<AnyValue>;

struct PartlyUsed {
  /// Without one, the input is left out.
  Ints shape{};
  /// The elements from here on lie beyond the length.
  std::int64_t used = detail::product(shape);
};

/// Checks that the first output, and the gradients of all the operands, are finite and the same
/// with each of `fillers` in the unused elements. `rest` are the node's last inputs.
void check_ignores(const std::vector<float>& fillers, const Op& op,
                   const std::vector<PartlyUsed>& operands, const Tensors& rest) {
  Graph g;
  Values ports;
  Values inputs;
  std::vector<std::int64_t> used;
  for (const PartlyUsed& operand : operands) {
    ports.emplace_back();
    if (operand.shape.empty()) continue;
    ports.back() = g.input<float>(std::to_string(ports.size()), operand.shape);
    inputs.push_back(ports.back());
    used.push_back(operand.used);
  }
  for (const Tensor& each : rest) ports.push_back(each ? AnyValue(g.constant(each)) : AnyValue());
  const AnyValue y = g.value({g.add_node(op, ports)});
  g.output("y", y);
  for (const AnyValue& slope : gradients({y * y}, inputs)) g.output("", slope);

  const Tensors ordinary = random_inputs(g);
  const auto filled_with = [&](float filler) {
    Tensors filled;
    for (std::size_t i = 0; i < ordinary.size(); ++i) {
      std::vector<float> values = ordinary[i].to_vector<float>();
      std::fill(values.begin() + used[i], values.end(), filler);
      filled.push_back(floats(ordinary[i].shape(), values));
    }
    return filled;
  };
  const Tensors expected = run_reference(g, filled_with(fillers[0]));
  for (const Tensor& each : expected) {
    CHECK(std::ranges::all_of(each.to_vector<float>(), [](float x) { return std::isfinite(x); }));
  }
  for (const float filler : fillers) {
    CAPTURE(filler);
    check_close(run(g, filled_with(filler)), expected);
    check_close(run_reference(g, filled_with(filler)), expected);
  }
}

TEST_CASE("Attention ignores the keys and values beyond a length, or beyond its mask") {
  const PartlyUsed query{{1, 2, 3, 2}};
  const PartlyUsed cache{{1, 1, 5, 2}, 6};
  const std::vector<float> fillers{0, NAN, INFINITY, FLT_MAX};
  check_ignores(fillers, Attention{.cap = 2}, {query, cache, cache},
                {{}, {}, {}, Tensor::of<std::int64_t>({1}, {3})});
  check_ignores(fillers, Attention{}, {query, cache, cache, {{3, 3}}}, {});
}

TEST_CASE("MultiHeadAttention ignores the unfilled part of a cache, and NaN in its padding") {
  const PartlyUsed step{{1, 1, 2}};
  const PartlyUsed cache{{1, 1, 5, 2}, 4};
  const Tensor two = Tensor::of<std::int32_t>({1}, {2});
  check_ignores({0, NAN, INFINITY, FLT_MAX}, MultiHeadAttention{},
                {step, step, step, {}, cache, cache}, {{}, {}, two});
  check_ignores({0, NAN, INFINITY}, MultiHeadAttention{}, {step, cache, cache},
                {{}, {}, {}, {}, two});
}

TEST_CASE(
    "GroupQueryAttention ignores the unfilled part of a cache, and NaN in a prompt's padding") {
  const Tensor three = Tensor::of<std::int64_t>({1}, {3});
  for (const std::int64_t steps : {1, 2}) {
    const PartlyUsed added{{1, 1, steps, 2}};
    const PartlyUsed cache{{1, 1, 5, 2}, 2 * (3 - steps)};
    check_ignores({0, NAN, INFINITY, FLT_MAX}, GroupQueryAttention{.cap = 2},
                  {added, added, added, cache, cache}, {three});
  }
  const PartlyUsed prompt{{1, 1, 4, 2}, 6};
  const PartlyUsed unset{{1, 1, 5, 2}, 0};
  check_ignores({NAN, INFINITY}, GroupQueryAttention{}, {prompt, prompt, prompt, unset, unset},
                {three});
}

TEST_CASE("a recurrent layer ignores the steps beyond a length, in both directions") {
  for (const auto& [cell, rows] : {std::pair{Cell::relu, 2}, {Cell::gru, 6}, {Cell::lstm, 8}}) {
    check_ignores({0, NAN, INFINITY, FLT_MAX}, Recurrent{cell, Recurrent::Direction::both},
                  {{{3, 1, 2}, 4}, {{2, rows, 2}}, {{2, rows, 2}}, {{2, 2, rows}}, {{2, 1, 2}}},
                  {{}, Tensor::of<std::int32_t>({1}, {2})});
  }
}

/// A layer in both directions, on weights that are constants. It takes x and the lengths.
Graph recurrent_layer(Cell cell, std::int64_t rows, const Shape& shape, DType dtype = DType::f32) {
  Graph g;
  const AnyValue x = g.input("x", {dtype, shape});
  const AnyValue lengths = g.input<std::int32_t>("lengths", {shape[1]});
  const auto constant = [&](const Ints& sizes) {
    Tensor values(DType::f32, sizes);
    for (int i = 0; float& value : values.values<float>())
      value = static_cast<float>(i++ * 7 % 11 - 5) / 8;
    return g.constant(values.cast(dtype));
  };
  const std::vector<AnyValue> inputs{
      x, constant({2, rows, 3}), constant({2, rows, 2}), constant({2, 2, rows}), {}, {}, lengths};
  for (const AnyValue& y :
       g.values(g.add_node(Recurrent{cell, Recurrent::Direction::both}, inputs))) {
    g.output("", y);
  }
  return g;
}

Tensors recurrent_inputs(std::int64_t steps, std::int64_t batch) {
  Tensor x(DType::f32, {steps, batch, 3});
  for (int i = 0; float& value : x.values<float>())
    value = static_cast<float>(i++ * 5 % 13 - 6) / 4;
  Tensor lengths(DType::i32, {batch});
  for (int i = 0; std::int32_t& length : lengths.values<std::int32_t>()) {
    length = static_cast<std::int32_t>(steps) / ++i;
  }
  return {x, lengths};
}

TEST_CASE("a recurrent layer is one plan for any batch and length") {
  for (const auto& [cell, rows] : {std::pair{Cell::tanh, 2}, {Cell::gru, 6}, {Cell::lstm, 8}}) {
    const Program program = compile(recurrent_layer(cell, rows, {"steps", "batch", 3}));
    Context context(program);
    // With fixed sizes, the short ones are unrolled, and a single step has no loop at all.
    for (const auto& [steps, batch] : {std::pair(3, 2), {0, 3}, {1, 1}, {2, 0}, {60, 4}}) {
      const Tensors inputs = recurrent_inputs(steps, batch);
      check_close(context.run(inputs),
                  run_reference(recurrent_layer(cell, rows, {steps, batch, 3}), inputs));
    }
    // A first axis of size 1 always has its own.
    CHECK(program.plan_count() == 2);
    CHECK(to_string(program).find("Recurrent") == std::string::npos);
    CHECK(optimise(recurrent_layer(cell, rows, {100, 2, 3})).size() ==
          optimise(recurrent_layer(cell, rows, {10'000, 2, 3})).size());
  }
}

TEST_CASE("a recurrent layer gives the same bits in whichever order its weights are read") {
  // Weights of this size are read from the end in every other step.
  Graph g;
  const std::vector<AnyValue> inputs{g.input<float>("x", {15, 1, 3}), weights(g, {1, 403, 3}),
                                     weights(g, {1, 403, 403}) / 64};
  g.output("", g.value({g.add_node(Recurrent{Cell::tanh}, inputs)}));
  Context context(compile(g, {cpu({.threads = 1})}));
  const Tensors x = random_inputs(g);
  const Tensors first = context.run(x);
  check_close(first, run_reference(g, x));
  CHECK(context.run(x) == first);
}

TEST_CASE("a long recurrent layer of a half type rounds only its results") {
  Tensors inputs = recurrent_inputs(60, 2);
  Tensors expected = run(recurrent_layer(Cell::lstm, 8, {60, 2, 3}), inputs);
  for (Tensor& each : expected) each = each.cast(DType::f16);
  inputs[0] = inputs[0].cast(DType::f16);
  CHECK(run(recurrent_layer(Cell::lstm, 8, {60, 2, 3}, DType::f16), inputs) == expected);
}

TEST_CASE("a long recurrent layer comes back from ONNX") {
  const Folder folder;
  const Graph g = recurrent_layer(Cell::lstm, 8, {60, 2, 3});
  save_onnx(g, folder / "layer.onnx");
  const Tensors inputs = recurrent_inputs(60, 2);
  check_close(run(load_onnx(folder / "layer.onnx"), inputs), run(g, inputs));
}

}  // namespace
}  // namespace tenon::test
