/// Gradients of graphs whose sizes are open, or depend on data.

#include "train/at_sizes.hpp"

namespace tenon::test {
namespace {

using namespace ops;

TEST_CASE("a training step with an open batch and length is one plan") {
  Graph g;
  const AnyValue x = g.input<double>("x", {"batch", "length", 3});
  const AnyValue w = g.input<double>("w", {4, 3});
  const AnyValue b = g.input<double>("b", {4});
  const AnyValue h = g.add(Tanh{}, g.add(Dense{4, true, false}, x, w, b));
  const AnyValue scores = g.add(Softmax{}, g.add(MatMul{.transpose_b = true}, h, h));
  const AnyValue mixed = g.add(MatMul{}, scores, h);
  g.output("mean", g.add(ReduceMean{{1}}, mixed * mixed));
  g.output("sum", g.add(ReduceSum{}, h + b));
  g.output("most", g.add(ReduceMax{{1}}, h));
  std::vector<Tensors> runs;
  for (const auto& [batch, length] : {std::pair(3, 5), {2, 7}, {4, 1}, {1, 1}, {0, 2}}) {
    runs.push_back({seeded({batch, length, 3}), seeded({4, 3}), seeded({4})});
  }
  check_gradients_in_one_plan(g, runs);
}

TEST_CASE("convolutions and pooling have gradients for images of any size") {
  Graph g;
  const AnyValue x = g.input<float>("x", {"batch", 2, "height", "width"});
  const AnyValue w = g.input<float>("w", {2, 2, 3, 3});
  AnyValue y = g.add(Conv{.pads = {1, 1, 1, 1}}, x, w);
  y = g.add(Conv{.strides = {2, 3}, .pads = {1, 0, 1, 0}}, y, w);
  y = g.add(AveragePool{.kernel = {2, 2}}, y);
  y = g.add(ConvTranspose{.strides = {2, 2}}, y, w);
  g.output("y", g.add(MaxPool{.kernel = {2, 2}, .strides = {2, 2}}, y));
  const Program program = compile(gradient()(g));
  Context context(program);
  for (const Ints& shape : {Ints{2, 2, 9, 12}, {3, 2, 8, 10}, {4, 2, 5, 11}}) {
    const Tensors inputs{seeded(shape, DType::f32), seeded({2, 2, 3, 3}, DType::f32)};
    check_close(context.run(inputs), run(gradient()(with_types_of(g, inputs)), inputs), 1e-4);
  }
  CHECK(program.plan_count() == 1);
  CHECK(to_string(program).find(" Gradient \"") == std::string::npos);
}

TEST_CASE("borders and slices of open sizes have first and second derivatives") {
  Graph g;
  const AnyValue x = g.input<double>("x", {"n", 2});
  const AnyValue waves = g.add(Sin{}, x);
  const auto add_squared = [&](const AnyValue& y) { g.output(std::to_string(g.size()), y * y); };
  add_squared(g.add(Pad{{2, -1}, {0}}, waves));
  add_squared(g.add(Pad{{1, 2}, {0}, Pad::Mode::reflect}, waves));
  add_squared(g.add(Slice{{-2}, {0}, {0}, {-2}}, waves));
  add_squared(g.add(Concat{}, waves, x));
  const AnyValue rows = g.add(ShapeOf{0, 1}, x);
  const Op all_but_last = Op(Slice{.starts = {0}, .axes = {0}}).deferring("ends");
  add_squared(g.value({g.add_node(all_but_last, {waves, rows - 1})}));
  const Op border = Op(Pad{.axes = {0}}).deferring("pads");
  add_squared(g.value({g.add_node(border, {waves, {}, g.add(Concat{}, rows, rows)})}));
  const std::vector<Tensors> runs{{seeded({5, 2})}, {seeded({9, 2})}};
  check_gradients_in_one_plan(g, runs);
  check_gradients_in_one_plan(gradient()(g), runs);
}

TEST_CASE("a gradient passes through sizes that depend on data") {
  Graph g;
  const AnyValue x = g.input<double>("x", {"n"});
  const AnyValue positive = g.add(Compress{}, x, x > 0);
  const AnyValue large = g.add(Gather{}, x, g.add(Squeeze{{0}}, g.add(NonZero{}, x > 2)));
  g.output("mean", g.add(ReduceMean{}, positive * positive));
  // One of these is broadcast to the other, if it has a single element.
  g.output("products", positive * large);
  const Program program = compile(gradient()(g));
  Context context(program);
  check_close({context.run({doubles({1, -1, 3})})[2]}, {doubles({1 + 3, 0, 3 + 1 + 6})}, 1e-15);
  check_close({context.run({doubles({4, -1, 3, -2})})[2]}, {doubles({4 + 8, 0, 3 + 6, 0})}, 1e-15);
  check_close({context.run({doubles({-1, -2})})[2]}, {doubles({0, 0})}, 0);
  CHECK(program.plan_count() == 1);
  CHECK(to_string(program).find(" Gradient \"") == std::string::npos);

  const Tensors fixed{doubles({1, -1, 3})};
  check_close({run(gradient()(with_types_of(g, fixed)), fixed)[2]}, {doubles({4, 0, 10})}, 1e-15);
}

TEST_CASE("a rule that needs a number leaves the backward graph to be expanded for each size") {
  Graph g;
  g.output("y", g.add(CumProd{}, g.input<double>("x", {"n"})));
  const Model model(gradient()(g));
  check_close({model.run({doubles({2, 3})})[1]}, {doubles({4, 2})}, 0);
  check_close({model.run({doubles({2, 3, 4})})[1]}, {doubles({16, 10, 6})}, 0);
}

}  // namespace
}  // namespace tenon::test
