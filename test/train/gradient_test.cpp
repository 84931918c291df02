#include <tenon/tenon.hpp>

#include "kit/differences.hpp"
#include "support/support.hpp"

namespace tenon::test {
namespace {

using namespace ops;
using Values = std::vector<AnyValue>;

Subgraph branch(const std::function<AnyValue(AnyValue, AnyValue)>& body) {
  Graph g;
  const AnyValue a = g.input("a", {});
  g.output("", body(a, g.input("b", {})));
  return std::make_shared<const Graph>(std::move(g));
}

TEST_CASE("contributions are summed, whatever is repeated") {
  Graph g;
  const AnyValue x = g.input<double>("x", {2});
  const AnyValue unused = g.input<double>("unused", {3});
  const AnyValue square = x * x;
  const AnyValue y = square + x;
  const Values heads{g.constant(doubles({1, 2})), g.constant(doubles({10, 20}))};
  int terms = 0;
  const auto sum = [&](const Values& each) {
    terms += static_cast<int>(each.size());
    return g.add(Sum{}, each);
  };
  CHECK_ERROR(gradients({y}, {unused}), "is not computed from Input \"unused\"");
  for (const AnyValue& each : gradients({y, y}, {x, square, x, unused},
                                        {.heads = heads, .allow_unused = true, .sum = sum})) {
    g.output("", each);
  }
  CHECK(terms == 5);
  check_close(run(g, {doubles({3, 4}), doubles({0, 0, 0})}),
              {doubles({77, 198}), doubles({11, 22}), doubles({77, 198}), doubles({0, 0, 0})}, 0);
}

TEST_CASE("a broadcast input's gradient counts every position that it serves") {
  Graph g;
  const AnyValue x = g.input<double>("x", {1});
  const AnyValue grid = g.input<double>("grid", {3, 4});
  g.output("", gradients({g.add(ReduceSum{}, x + grid)}, {x})[0]);
  check_close(run(g, random_inputs(g)), {doubles({12})}, 0);
}

TEST_CASE("StopGradient, comparisons and integers pass nothing back") {
  Graph g;
  const AnyValue x = g.input<double>("x", {2});
  const AnyValue whole = g.add<double>(Cast{}, g.add<std::int32_t>(Cast{}, x));
  g.output("", gradients({x * g.add(StopGradient{}, x) + whole}, {x})[0]);
  g.output("", gradients({g.add(StopGradient{}, x)}, {x})[0]);
  check_close(run(g, {doubles({3, 4})}), {doubles({3, 4}), doubles({0, 0})}, 0);
  CHECK_ERROR(gradients({x < 0}, {x}), "which has no gradient");
  CHECK_ERROR(gradients({g.add<c128>(Cast{}, x)}, {x}), "needs a head gradient");
}

struct Swish {
  static constexpr auto sig =
      signature({.name = "Swish", .types = {"T: floats"}, .inputs = {"x: T"}, .outputs = {"y: T"}});
  template <class T>
  T operator()(T x) const {
    return x / (T(1) + math::exp(-x));
  }
};

struct Magnitude {
  static constexpr auto sig =
      signature({.name = "Magnitude", .inputs = {"z: c128"}, .outputs = {"y: f64"}});
  template <class T>
  auto operator()(T z) const {
    return math::abs(z);
  }
};

TEST_CASE("slopes are right at kinks, zeros and overflow") {
  const auto slopes = [](const Op& op, const Tensor& at) {
    Graph g;
    const AnyValue x = g.input("x", at.type());
    g.output("", gradients({g.value({g.add_node(op, {x})})}, {x})[0]);
    return run(g, {at});
  };
  const Tensor extremes = doubles({-1000, 0, 1000});
  check_close(slopes(Swish{}, extremes), {doubles({0, 0.5, 1})}, 0);
  check_close(slopes(Elu{}, extremes), {doubles({0, 1, 1})}, 0);
  check_close(slopes(Sigmoid{}, extremes), {doubles({0, 0.25, 0})}, 0);
  check_close(slopes(Softplus{}, extremes), {doubles({0, 0.5, 1})}, 0);
  check_close(slopes(Relu{}, extremes), {doubles({0, 0, 1})}, 0);
  check_close(slopes(Abs{}, extremes), {doubles({-1, 0, 1})}, 0);
  check_close(slopes(ReduceProd{}, doubles({2, 0, 3})), {doubles({0, 6, 0})}, 0);
  check_close(slopes(ReduceProd{}, doubles({2, 0, 0})), {doubles({0, 0, 0})}, 0);
  check_close(slopes(ReduceProd{}, floats({2}, {1e-30F, 1e-20F})), {floats({2}, {1e-20F, 1e-30F})},
              0);
  check_close(slopes(ReduceMax{}, doubles({2, 1, 2})), {doubles({0.5, 0, 0.5})}, 0);
  const double half = std::sqrt(0.5);
  check_close(slopes(Magnitude{}, Tensor::of<c128>({2}, {{2, -2}, {0, 0}})),
              {Tensor::of<c128>({2}, {{half, -half}, {0, 0}})}, 1e-15);
}

struct Opaque {
  static constexpr auto sig =
      signature({.name = "Opaque", .inputs = {"x: f64[n]"}, .outputs = {"y: f64[n]"}});
};

/// Rounds, but passes the gradient straight through.
struct Quantise {
  static constexpr auto sig =
      signature({.name = "Quantise", .inputs = {"x: f64"}, .outputs = {"y: f64"}});
  int results = 1;
  static constexpr auto attrs = fields(field("results", &Quantise::results));

  AnyValue compose(AnyValue x) const { return x.graph().add(Round{}, x); }
  Values gradient(const Backward& node) const { return Values(results, node.gradient()); }
};

TEST_CASE("a descriptor's rule takes the place of its body, and without either there is an error") {
  Graph g;
  const AnyValue x = g.input<double>("x", {2});
  const AnyValue w = g.input<double>("w", {2});
  const AnyValue opaque = g.add(Opaque{}, x).named("mystery");
  CHECK_ERROR(gradients({opaque * w}, {x}), "Opaque \"mystery\": its operator has no gradient");
  CHECK_NOTHROW(gradients({opaque * w}, {w}));
  CHECK_NOTHROW(gradients({g.add(StopGradient{}, opaque) * x}, {x}));
  CHECK_ERROR(gradients({g.add(Quantise{2}, x)}, {x}), "gives 2 values for 1 inputs");

  Graph unsized;
  unsized.output("y", unsized.add(Quantise{}, unsized.input<double>("x", {"n"})) * 3);
  check_close(Model(gradient()(unsized)).run({doubles({0.4, 1.7})}),
              {doubles({0, 6}), doubles({3, 3})}, 0);
}

TEST_CASE(
    "a gradient is refused if it would need a variable's old value, or pass through a write") {
  Graph g;
  const AnyValue x = g.input<double>("x", {2});
  const AnyValue v = g.variable("v", doubles({5, 6}));
  const AnyValue direct = x * v;
  const AnyValue guarded = x * g.add(Identity{}, v);
  g.add(Assign{}, v, x * 2);
  CHECK_ERROR(gradients({direct}, {x}), "Variable \"v\" has been written since");
  CHECK_ERROR(gradients({v + 1}, {x}, {.allow_unused = true}), "a write has no gradient");
  for (const AnyValue& each :
       gradients({guarded}, {x, v}, {.heads = {g.constant(Tensor::scalar(2.0))}}))
    g.output("", each);
  check_close(run(g, {doubles({1, 2})}), {doubles({10, 12}), doubles({2, 4})}, 0);
}

TEST_CASE("gradients pass through branches, fused nodes and tiles") {
  for (const bool condition : {false, true}) {
    Graph g;
    const AnyValue a = g.input<double>("a", {3});
    const AnyValue b = g.input<double>("b", {3});
    const If choice{branch([](auto x, auto y) { return x * y * y; }),
                    branch([](auto x, auto /*y*/) { return x.graph().add(Sin{}, x); })};
    g.output("", g.add(choice, g.input<bool>("c", {}), a, b)[0] * a);
    Tensors inputs = random_inputs(g);
    inputs[2] = Tensor::scalar(condition);
    CHECK_NOTHROW(detail::kit::require_differences(g, inputs));
    CHECK_NOTHROW(detail::kit::require_differences(detail::kit::gradients_of(g), inputs));
  }
  Graph g;
  const AnyValue a = g.input<double>("a", {7, 1});
  const AnyValue waves = g.add(Sin{}, a * g.input<double>("b", {9}));
  g.output("", g.add(ReduceMean{{0}}, waves * waves));
  g.output("", g.add(ReduceSum{{1}}, waves));
  const Graph optimised = fuse(passes::Tile{200, 200}(g));
  CHECK(outline(optimised) == "Tiled");
  CHECK_NOTHROW(detail::kit::require_differences(optimised, random_inputs(g)));
}

TEST_CASE("gradients wait for shapes, and tell what they can of them") {
  Graph g(builtins);
  const AnyValue x = g.input("x", {DType::f64});
  const AnyValue w = g.input("w", {DType::f64});
  g.output("y", g.add(Tanh{}, g.add(Dense{3, false}, x, w)));
  g = gradient({.takes_heads = true})(g);
  CHECK(outline(g).ends_with("Gradient"));
  CHECK(g.outputs()[2].name == "w_gradient");

  const Graph known = infer_from({.inputs = {{DType::f64, {4, 5}}}})(g);
  CHECK(to_string(known.type({known.inputs().back()})) == "f64[4,3]");
  CHECK(to_string(known.type(known.outputs()[2].entry)) == "f64[3,5]");
  // The forward pass is not run a second time.
  const std::string steps = outline(optimise(known));
  CHECK(steps.find("Tanh") == steps.rfind("Tanh"));

  Graph direct;
  const AnyValue sized = direct.input<double>("x", {4, 5});
  direct.output("y", direct.add(Tanh{}, direct.add(Dense{3, false}, sized,
                                                   direct.input<double>("w", {3, 5}))));
  const Tensors inputs = random_inputs(known);
  check_close(Model(g).run(inputs), run(gradient({.takes_heads = true})(direct), inputs), 1e-14);
}

TEST_CASE("a graph with named layouts has the gradients of one without") {
  const auto network = [](const char* layout) {
    Graph g;
    const AnyValue x =
        g.input("x", {DType::f64, {2, 3, 6, 6}, *layout == 0 ? Layout() : Layout(layout)});
    const AnyValue y = g.add(Conv{}, x, g.input<double>("w", {4, 3, 3, 3}));
    const AnyValue pooled = g.add(MaxPool{.kernel = {2, 2}}, g.add(Relu{}, y));
    g.output("y", g.add(ReduceSum{.keep_dims = false},
                        *layout == 0 ? pooled : g.reorder(pooled, "NHWC")));
    return gradient()(g);
  };
  const Tensors inputs = random_inputs(network(""));
  check_close(run(network("NCHW"), inputs), run(network(""), inputs), 1e-13);
}

TEST_CASE("recomputed values are computed twice and kept for less long") {
  Graph g;
  AnyValue x = g.input<float>("x", {64, 64});
  for (int i = 0; i < 36; ++i) x = g.add(Tanh{}, g.add(MatMul{}, x, weights(g, {64, 64})));
  g.output("y", g.add(ReduceSum{}, x));
  const Graph plain = gradient()(g);
  const Graph chosen =
      gradient({.recompute = {.nodes = [](const Node& node) { return node.name == "tanh_7"; }}})(g);
  const Graph automatic = gradient({.recompute = {.automatic = true}})(g);

  CHECK(to_string(chosen).find("tanh_7_mirror") != std::string::npos);
  const auto count_tanh = [](const Graph& graph) {
    const std::string steps = outline(optimise(graph));
    int count = 0;
    for (auto at = steps.find("Tanh"); at != std::string::npos; at = steps.find("Tanh", at + 1))
      ++count;
    return count;
  };
  CHECK(count_tanh(plain) == 36);
  CHECK(count_tanh(chosen) == 37);
  CHECK(2 * compile(automatic).arena_bytes() < compile(plain).arena_bytes());
  const Tensors inputs = random_inputs(g);
  for (const Graph& other : {chosen, automatic})
    check_close(run(other, inputs), run(plain, inputs), 1e-4);
}

TEST_CASE("a recomputed input still holds its maximum, though it is rounded otherwise") {
  Graph g;
  const AnyValue x = g.input<float>("x", {4, 3, 8, 8});
  const AnyValue scale = g.input<float>("scale", {8});
  const AnyValue features = g.add(Conv{}, x, weights(g, {8, 3, 3, 3}));
  const AnyValue variance = g.constant(Tensor::full(DType::f32, {8}, 0.3));
  const AnyValue normalised =
      g.add(BatchNorm{}, features, weights(g, {8}), weights(g, {8}), weights(g, {8}), variance);
  g.output("y", g.add(ReduceMax{{2, 3}}, normalised * g.add(Unsqueeze{{1, 2}}, scale)));
  const Recompute all_but_last{.nodes = [](const Node& node) { return !node.op.is<ReduceMax>(); }};
  const Tensors inputs = random_inputs(g);
  check_close(run(gradient({.recompute = all_but_last})(g), inputs), run(gradient()(g), inputs));
}

TEST_CASE("a formula's text is checked") {
  Graph g;
  const AnyValue x = g.input<double>("x", {2});
  const auto add = [&](const char* code) { return g.add<double>(Formula{code}, x); };
  CHECK_ERROR(add("y = t0"), "does not define t0");
  CHECK_ERROR(add("t0 = cube x0; y = t0"), "there is no function cube");
  CHECK_ERROR(add("t0 = mul x0; y = t0"), "mul takes 2 arguments");
  CHECK_ERROR(add("t0 = neg x0"), "ends with its result");
  CHECK_ERROR(add("y = x1"), "its attributes ask for 2");
  g.output("", add("t0 = mul x0 2.5; t1 = min t0 inf; y = t1"));
  check_close(run(g, {doubles({2, 4})}), {doubles({5, 10})}, 0);
}

}  // namespace
}  // namespace tenon::test
