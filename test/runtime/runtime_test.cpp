#include <numeric>
#include <thread>

#include <tenon/ops/builtins.hpp>
#include <tenon/runtime/model.hpp>

#include "support/allocations.hpp"
#include "support/support.hpp"

namespace tenon::test {
namespace {

using namespace ops;

Graph network(const Shape& shape) {
  Graph g;
  auto x =
      g.add(Conv{.pads = {1, 1, 1, 1}}, g.input<float>("image", shape), weights(g, {20, 3, 3, 3}));
  x = g.add(Conv{.groups = 20}, g.add(Gelu{}, x), weights(g, {20, 1, 3, 3}));
  x = g.add(Flatten{}, g.add(GlobalAveragePool{}, g.add(MaxPool{{2, 2}}, x)));
  g.output("scores", g.add(Softmax{}, g.add(Gemm{}, x, weights(g, {20, 5}), weights(g, {5}))));
  return g;
}

TEST_CASE("a run on the caller's buffers allocates nothing") {
  const Graph g = network({1, 3, 24, 24});
  const Tensors inputs = random_inputs(g);
  const Tensors outputs{Tensor(DType::f32, {1, 5})};
  for (const int threads : {1, 2}) {
    Context context(compile(g, {cpu({threads})}));
    const std::int64_t before = allocation_count();
    context.run(inputs, outputs);
    const std::int64_t after = allocation_count();
    CHECK(after == before);
    check_close(outputs, run_reference(g, inputs));
    CHECK(allocation_count() > after);
  }
}

TEST_CASE("a context refuses tensors that do not fit, and stays usable") {
  Graph g;
  const auto table = g.input<float>("x", {2});
  g.output("y", g.add(Gather{}, table, g.input<std::int64_t>("i", {2})));
  Context context(compile(g));
  const Tensor x = floats({2}, {5, 6});
  const auto indices = [](std::int64_t first) { return Tensor::of<std::int64_t>({2}, {first, 0}); };
  CHECK_ERROR(context.run({x}), "expected 2 inputs (\"x\", \"i\"), got 1");
  CHECK_ERROR(context.run({x.cast(DType::f64), indices(0)}),
              "input \"x\" must be f32[2], got f64[2]");
  CHECK_ERROR(context.run({x, Tensor()}), "got no tensor");
  CHECK_ERROR(context.run(Tensors{x, indices(0)}, Tensors{x}), "output \"y\" overlaps");
  CHECK_ERROR(context.run({x, indices(2)}), "Gather \"gather\": ");
  check_close(context.run({x, indices(-1)}), {floats({2}, {6, 5})}, 0);
}

TEST_CASE("inputs may overlap each other, but an output may overlap nothing") {
  Graph g;
  const auto wide = g.input<float>("wide", {3});
  const auto narrow = g.input<float>("narrow", {1});
  g.output("y", g.add(Slice{{0}, {2}}, wide));
  g.output("z", -narrow);
  Context context(compile(g));
  const std::array<std::int64_t, 4> sizes{3, 1, 2, 1};
  std::array<float, 8> memory{};
  // Every way to start the four tensors at the first six elements.
  for (int code = 0; code < 6 * 6 * 6 * 6; ++code) {
    const std::array starts{code % 6, code / 6 % 6, code / 36 % 6, code / 216};
    Tensors all;
    bool overlaps = false;
    for (int i = 0; i < 4; ++i) {
      all.push_back(Tensor::borrow(DType::f32, {sizes[i]}, &memory[starts[i]]));
      for (int j = 0; i >= 2 && j < i; ++j) {
        overlaps |= starts[i] < starts[j] + sizes[j] && starts[j] < starts[i] + sizes[i];
      }
    }
    const auto run = [&] { context.run(std::span(all).first(2), std::span(all).last(2)); };
    if (overlaps) {
      CHECK_ERROR(run(), "overlaps another input or output");
    } else {
      CHECK_NOTHROW(run());
    }
  }
}

TEST_CASE("outputs may repeat, or be inputs, constants or empty") {
  Graph g;
  const auto x = g.input<float>("x", {2});
  const auto y = -x;
  for (const auto& value :
       {x, y, y, g.constant<float>(floats({}, {7})), g.add(Slice{{0}, {0}}, y)}) {
    g.output("", value);
  }
  const Tensor input = floats({2}, {1, 2});
  const Tensor negated = floats({2}, {-1, -2});
  const Tensors outputs = run(g, {input});
  check_close(outputs, {input, negated, negated, floats({}, {7}), floats({0}, {})}, 0);
  CHECK(outputs[0].data() != input.data());
}

TEST_CASE("a model gives a program for just some shapes, and keeps the most recent plans") {
  const Graph varying = network({"batch", 3, "height", "width"});
  const Model model(varying, {}, 2);
  CHECK(to_string(model.outputs()[0].type) == "f32[batch,5]");

  std::vector<Tensors> inputs;
  for (const Ints& shape : {Ints{1, 3, 8, 8}, Ints{3, 3, 5, 9}, Ints{2, 3, 7, 4}}) {
    inputs.push_back(random_inputs(network(shape)));
    const Program program = model.program(inputs.back());
    CHECK(program.outputs()[0].type.shape.sizes() == Ints{shape[0], 5});
    check_close(Context(program).run(inputs.back()), run_reference(network(shape), inputs.back()));
  }
  model.program(inputs[1]);
  CHECK(model.program().plan_count() == 3);
  model.program(inputs[0]);
  CHECK(model.program().plan_count() == 4);
  CHECK_ERROR(model.run({Tensor(DType::f32, {1, 4, 8, 8})}), "must be f32[batch,3,height,width]");
}

TEST_CASE("the values of an input may decide a shape") {
  Graph g;
  const AnyValue x = g.input<float>("x", {6});
  const AnyValue shape = g.input<std::int64_t>("rows", {2}) * 1;
  g.output("y", g.value({g.add_node(Op(Reshape{}).deferring("shape"), {x, shape})}));

  const Model model(g);
  const auto inputs = [](std::int64_t rows) {
    return Tensors{Tensor(DType::f32, {6}), Tensor::of<std::int64_t>({2}, {rows, -1})};
  };
  CHECK(model.run(inputs(2))[0].shape() == Ints{2, 3});
  CHECK(model.run(inputs(3))[0].shape() == Ints{3, 2});
  CHECK_ERROR(model.run(inputs(4)), "cannot reshape");
  CHECK(model.program().plan_count() == 1);
}

TEST_CASE("threads share a model, and all get the same bits") {
  const Model model(network({"batch", 3, 20, 20}), {cpu({2})});
  const Tensors inputs = random_inputs(network({2, 3, 20, 20}));
  std::vector<Tensors> results(4);
  {
    std::vector<std::jthread> threads;
    threads.reserve(results.size());
    for (Tensors& result : results) {
      threads.emplace_back([&] {
        for (int i = 0; i < 10; ++i) result = model.run(inputs);
      });
    }
  }
  for (const Tensors& result : results) check_close(result, model.run(inputs), 0);
}

TEST_CASE("a formula on more elements than the caches hold gives each its own result") {
  constexpr std::int64_t rows = (1 << 22) / 3 + 7;
  Graph g;
  const AnyValue x = g.input<float>("x", {rows, 3});
  g.output("y", g.add(ops::Abs{}, x * 2 - g.constant(floats({3}, {1, 2, 3}))));
  const Tensor input = Tensor::uninitialised(DType::f32, {rows, 3});
  const std::span values = input.values<float>();
  std::iota(values.begin(), values.end(), 0.0F);
  const Tensor y = Model(g, {cpu({2})}).run({input})[0];
  auto is_right = [i = 0](float each) mutable {
    const int at = i++;
    return each == static_cast<float>(std::abs(2 * at - at % 3 - 1));
  };
  CHECK(std::ranges::all_of(y.values<float>(), std::ref(is_right)));
}

}  // namespace
}  // namespace tenon::test
