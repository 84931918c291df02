#include <tenon/ops/builtins.hpp>

#include "support/support.hpp"

namespace tenon::test {
namespace {

using namespace ops;

TEST_CASE("arithmetic on values broadcasts, and numbers take the value's type") {
  Graph g;
  const Value<double> column = g.input<double>("column", {2, 1});
  const Value<double> row = g.input<double>("row", {3});
  const Value<bool> large = column * row >= 20;
  g.output("y", g.add(Where{}, large, -row, 1 / column - 0.5));
  check_close(run(g, {Tensor::of<double>({2, 1}, {1, 2}), Tensor::of<double>({3}, {5, 10, 20})}),
              {Tensor::of<double>({2, 3}, {0.5, 0.5, -20, 0, -10, -20})}, 0);
  CHECK_ERROR(g.input<std::int32_t>("n", {}) * 0.5, "a tensor of i32 cannot hold 0.5");
}

TEST_CASE("automatic names are unique, and avoid the user's") {
  Graph g;
  const auto x = g.input<float>("max_pool_1", {1, 1, 8});
  const auto name = [&] { return g.add(MaxPool{{1}}, x).node().name; };
  CHECK(name() == "max_pool");
  g.add(Relu{}, x).named("max_pool_2");
  CHECK(name() == "max_pool_3");
  CHECK_ERROR(g.input<float>("max_pool_1", {}), "already an input");
}

TEST_CASE("a node that cannot be typed is refused by name, and leaves the graph as it was") {
  Graph g;
  const AnyValue x = g.input<float>("x", {1, 4, 224, 224});
  const AnyValue w = weights(g, {8, 3, 3, 3});
  const AnyValue n = g.input<std::int32_t>("n", {});
  Graph other;
  CHECK_ERROR(
      g.add_node(Conv{}, {x, w}, "stem/conv1"),
      "Conv \"stem/conv1\": weights expect 3 input channels, got 4 (inputs f32[1,4,224,224]");
  CHECK_ERROR(g.add_node(Conv{}, {x}), "got 1 inputs, but it is Conv(x: T, weights: T, bias?");
  CHECK_ERROR(g.add(Add{}, x, n), "b must be f32, got i32");
  CHECK_ERROR(g.add(Sqrt{}, n), "x must be one of {f16, bf16, f32, f64}, got i32");
  CHECK_ERROR(g.add(Add{}, x, AnyValue()), "input 1 is missing");
  CHECK_ERROR(g.add(Concat{0}, x, w), "axis 1 of parts must have size 4, got 3");
  CHECK_ERROR(g.add(Assign{}, x, x), "must be a variable");
  CHECK_ERROR(x + other.input<float>("y", {}), "a value of another graph");
  CHECK_ERROR(x.as<double>(), "gives f32, not f64");
  CHECK(g.size() == 3);
}

TEST_CASE("values outlive a move of their graph, and constants the caller's buffer") {
  Graph first;
  std::vector<float> buffer{1, 2};
  const AnyValue c = first.constant(Tensor::borrow(DType::f32, {2}, buffer.data()));
  buffer = {0, 0};
  Graph second = std::move(first);
  second.output("y", c + c);
  check_close(run(second, {}), {floats({2}, {2, 4})}, 0);
}

TEST_CASE("dimensions keep their names through a network") {
  Graph g;
  auto x = g.input<float>("x", {"batch", 3, "time"});
  x = g.add(Conv{.dilations = {4}, .pads = {8, 0}}, x, weights(g, {8, 3, 3}));
  x = g.add(Softmax{1}, g.add(Concat{1}, x, x * 2));
  x = g.add(MatMul{}, g.add(Transpose{{0, 2, 1}}, x), weights(g, {16, 5}));
  CHECK(x.shape() == Shape{"batch", "time", 5});
  CHECK(g.add(Reshape{{0, -1, 5, 1}, true}, x).shape() == Shape{"batch", "time", 5, 1});
  g.output("y", x);

  const Graph optimised = optimise(g);
  CHECK(optimised.type(optimised.outputs()[0].entry).shape == Shape{"batch", "time", 5});
  g.refine({0}, {{}, {2, 3, 10}});
  CHECK(to_string(infer(g).type(x.entry())) == "f32[batch=2,time=10,5]");
}

TEST_CASE("inference runs backwards from an output to inputs and weights") {
  Graph g;
  const AnyValue x = g.input("x", {{}, {Dim(), 3, Dim(), Dim()}});
  const AnyValue w = g.input("w", {{}, {Dim(), Dim(), 3, 3}});
  const AnyValue b = g.input("b", {});
  const AnyValue m = g.input("m", {});
  const AnyValue y = g.add(Transpose{{0, 2, 3, 1}}, g.add(Relu{}, g.add(Conv{}, x, w, b)));
  const AnyValue z = g.add(MatMul{}, y, g.add(Reshape{{16, 4}}, m));
  CHECK(infer(g).analysis<Inferred>().unknown == 9);

  g.refine(z.entry(), {DType::f64, {2, 8, 8, 4}});
  const Graph inferred = infer(g);
  CHECK(to_string(inferred.type(x.entry())) == "f64[2,3,10,10]");
  CHECK(to_string(inferred.type(w.entry())) == "f64[16,3,3,3]");
  CHECK(to_string(inferred.type(b.entry())) == "f64[16]");
  CHECK(inferred.analysis<Inferred>().unknown == 1);
}

TEST_CASE("inference finds a contradiction, and names the node") {
  Graph g;
  const auto x = g.input<float>("x", {"n"});
  const auto y = g.add(Relu{}, x).named("middle");
  g.refine(x.entry(), {{}, {3}});
  g.refine(y.entry(), {{}, {4}});
  CHECK_ERROR(infer(g), "Relu \"middle\": output 0 would be both");
}

TEST_CASE("the order obeys control edges, and a cycle is refused") {
  Graph g;
  const auto x = g.input<float>("x", {});
  const NodeId a = g.add(Sin{}, x).entry().node;
  const NodeId b = g.add(Cos{}, x).entry().node;
  CHECK(g.readers(x.entry()).size() == 2);
  g.control_edge(b, a);
  CHECK(outline(g) == "Cos Sin");
  g.control_edge(a, b);
  CHECK_ERROR(g.order(), "control edges form a cycle through Sin \"sin\"");
}

TEST_CASE("a very long chain needs no recursion") {
  Graph g;
  auto x = g.input<float>("x", {1});
  for (int i = 0; i < 100'001; ++i) x = -x;
  g.output("y", x);
  check_close(run(g, {floats({1}, {3})}), {floats({1}, {-3})}, 0);
}

TEST_CASE("a graph prints as text and as DOT, where names stay text") {
  Graph g;
  const auto x = g.input<float>("a \"b\"\\", {"n", 4});
  const auto parts = g.add(Split{.axis = 1}, x);
  g.output("y", g.add(LeakyRelu{0.1F}, parts[1]) * 2);
  CHECK(to_string(g) == R"(graph(%"a \"b\"\\": f32[n,4]) {
  %split = Split(%"a \"b\"\\", axis=1) : f32[n,2], f32[n,2]
  %leaky_relu = LeakyRelu(%split#1, alpha=0.1) : f32[n,2]
  %mul = Mul(%leaky_relu, 2) : f32[n,2]
  return %mul
}
)");
  CHECK(to_dot(g).find(R"(n0 [label="Input \"a \\\"b\\\"\\\\\""];)") != std::string::npos);
}

TEST_CASE("a value whose graph was replaced says so") {
  Graph g;
  const AnyValue x = g.input<float>("x", {});
  CHECK((-x).named("x").node().name == "x_1");
  g = infer(g);
  CHECK_ERROR(x.shape(), "graph is gone");
}

TEST_CASE("Resize aligns corners to the output's whole length") {
  Graph g;
  const Resize op{.scales = {1.5F},
                  .mode = Resize::Mode::linear,
                  .coordinates = Resize::Coordinates::align_corners};
  g.output("y", g.add(op, g.input<float>("x", {3})));
  check_close(run(g, {floats({3}, {0, 3, 6})}), {floats({4}, {0, 2, 4, 6})});
}

}  // namespace
}  // namespace tenon::test
