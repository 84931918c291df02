#include <tenon/op/kernel.hpp>
#include <tenon/ops/builtins.hpp>
#include <tenon/runtime/model.hpp>

#include "support/allocations.hpp"
#include "support/subjects.hpp"
#include "support/support.hpp"

namespace tenon::test {
namespace {

using namespace ops;

Tensor ramp(const Ints& shape) { return Tensor::random(DType::f32, shape, detail::product(shape)); }

AnyValue size_list(Graph& g, const std::vector<std::int64_t>& values) {
  return g.constant(Tensor::of({std::ssize(values)}, values));
}

AnyValue deferred_to(const AnyValue& list, const Op& op, std::string_view attribute,
                     const AnyValue& x) {
  return x.graph().value({x.graph().add_node(op.deferring(attribute), {x, list})});
}

/// Runs one context on each set of shapes, against a plain program for just those. Returns how many
/// plans that took.
int plans_for(const Graph& g, const std::vector<std::vector<Ints>>& runs) {
  Context context(compile(g, {cpu({2})}));
  for (const std::vector<Ints>& shapes : runs) {
    Tensors inputs;
    std::vector<TensorType> types;
    for (const Ints& shape : shapes) types.push_back(inputs.emplace_back(ramp(shape)).type());
    INFO(to_string(types[0]));
    check_close(context.run(inputs), run_reference(infer_from({types})(g), inputs));
  }
  return context.program().plan_count();
}

/// A layer as exporters write it, with its shapes computed in the graph.
Graph exported_layer() {
  Graph g;
  const AnyValue x = g.input<float>("x", {"batch", "length", 8});
  const AnyValue table =
      deferred_to(g.add(ShapeOf{1, 2}, x), Slice{.starts = {0}}, "ends", weights(g, {40, 8}));
  const AnyValue h = g.add(Tanh{}, g.add(MatMul{}, x + table, weights(g, {8, 8})));
  const AnyValue heads = g.add(Concat{}, g.add(ShapeOf{0, 2}, h), size_list(g, {2, 4}));
  const AnyValue q = g.add(Transpose{{0, 2, 1, 3}}, deferred_to(heads, Reshape{}, "shape", h));
  const AnyValue scores = g.add(Softmax{}, g.add(MatMul{.transpose_b = true}, q, q));
  g.output("y", g.add(MatMul{}, scores, q));
  g.output("count", g.add(ReduceProd{}, g.add(ShapeOf{}, scores)));
  return g;
}

TEST_CASE("one plan serves every size, down to 1 and 0") {
  CHECK(plans_for(
            exported_layer(),
            {{{2, 5, 8}}, {{3, 40, 8}}, {{2, 1, 8}}, {{2, 0, 8}}, {{0, 3, 8}}, {{2, 5, 8}}}) == 1);
}

TEST_CASE("a batch of one has a plan of its own, whether it comes first or later") {
  CHECK(plans_for(exported_layer(),
                  {{{1, 1, 8}}, {{1, 9, 8}}, {{2, 0, 8}}, {{4, 7, 8}}, {{1, 2, 8}}}) == 2);
  CHECK(plans_for(exported_layer(), {{{4, 7, 8}}, {{1, 9, 8}}}) == 2);
}

TEST_CASE("results do not depend on the sizes that came before") {
  const Model used(exported_layer());
  for (const Ints& shape :
       {Ints{3, 7, 8}, Ints{1, 7, 8}, Ints{1, 1, 8}, Ints{2, 1, 8}, Ints{2, 33, 8}}) {
    const Tensors inputs{ramp(shape)};
    used.program(inputs);
    CHECK(used.run(inputs) == Model(exported_layer()).run(inputs));
  }
}

TEST_CASE("levels of an image pyramid meet wherever their sizes agree") {
  Graph g;
  const AnyValue x = g.input<float>("x", {1, 3, "height", "width"});
  const Conv halving{.strides = {2, 2}, .pads = {1, 1, 1, 1}};
  const AnyValue fine = g.add(halving, x, weights(g, {4, 3, 3, 3}));
  const AnyValue coarse = g.add(halving, fine, weights(g, {4, 4, 3, 3}));
  const AnyValue both = fine + g.add(Resize{.scales = {1, 1, 2, 2}}, coarse);
  g.output("y", g.add(ConvTranspose{.strides = {2, 2}}, both, weights(g, {4, 1, 2, 2})));
  CHECK(plans_for(g, {{{1, 3, 16, 8}}, {{1, 3, 7, 39}}, {{1, 3, 4, 64}}}) == 1);
  CHECK_ERROR(Model(g).run({ramp({1, 3, 16, 10})}), "\"width\" of input \"x\" is 10");
}

TEST_CASE("resizing takes the same pixels whether its sizes are open or fixed") {
  using enum Resize::Coordinates;
  using Rounding = Resize::Rounding;
  for (const auto coordinates : {half_pixel, pytorch_half_pixel, asymmetric, align_corners}) {
    for (const auto rounding : {Rounding::round_prefer_floor, Rounding::round_prefer_ceil,
                                Rounding::floor, Rounding::ceil, Rounding::ceil_if_shrinking}) {
      Resize resize{.scales = {7, 3}};
      resize.coordinates = coordinates;
      resize.rounding = rounding;
      Graph g;
      g.output("y", g.add(resize, g.input<float>("x", {"height", "width"})));
      const Model model(g);
      for (const Ints& shape : {Ints{3, 5}, Ints{2, 1}, Ints{18'000, 1}}) {
        const Tensors inputs{ramp(shape)};
        CHECK(model.run(inputs) == Context(model.program(inputs)).run(inputs));
      }
    }
  }
}

TEST_CASE("a name that two inputs share is only a guess") {
  Graph g;
  const AnyValue a = g.input<float>("a", {"n"});
  const AnyValue b = g.input<float>("b", {"n"});
  g.output("y", g.add(Concat{}, a * 2, b));
  CHECK(plans_for(g, {{{3}, {3}}, {{5}, {5}}, {{2}, {4}}, {{7}, {3}}, {{6}, {6}}}) == 2);
}

TEST_CASE("sizes that were equal may broadcast later") {
  Graph g;
  const AnyValue a = g.input<float>("a", {"m", 3});
  const AnyValue b = g.input<float>("b", {"n", 3});
  g.output("y", g.add(Exp{}, a * 2) + b);
  CHECK(plans_for(g, {{{4, 3}, {4, 3}}, {{1, 3}, {5, 3}}, {{5, 3}, {1, 3}}, {{2, 3}, {2, 3}}}) ==
        3);
}

TEST_CASE("sizes that are computed in floats, and branches on sizes, follow the inputs") {
  Graph g;
  const AnyValue x = g.input<float>("x", {"n"});
  const AnyValue n = g.add(ShapeOf{}, x);
  const AnyValue third =
      g.add<std::int64_t>(Cast{}, g.add(Floor{}, g.add<float>(Cast{}, n) * 0.3F));
  const auto branch = [](float factor) {
    Graph body;
    body.output("", body.input("x", {DType::f32}) * factor);
    return std::make_shared<const Graph>(std::move(body));
  };
  const AnyValue part = deferred_to(third, Slice{.starts = {0}}, "ends", x);
  g.output("y", g.value({g.add_node(If{branch(2), branch(-1)}, {n > 20, part})}));
  CHECK(plans_for(g, {{{10}}, {{19}}, {{3}}, {{30}}, {{100}}}) == 2);
}

/// Its shape rule and its body both ask for numbers.
struct EveryThird {
  static constexpr auto sig =
      signature({.name = "EveryThird", .inputs = {"x: f32[n]"}, .outputs = {"y: f32[m]"}});

  void infer(Inference& types) const {
    require(types.input(0)[0].size() != 13, "13 is unlucky");
    types.refine_output(0, {types.input(0)[0].size() / 3});
  }
  auto element(auto index, auto x) const { return x(3 * index[0]) + x.size(0); }
};

TEST_CASE("a user's operator takes open sizes as it is") {
  Graph g;
  const AnyValue y = g.add(EveryThird{}, g.input<float>("x", {"n"}));
  g.output("y", g.add(Concat{}, y * y, y));
  CHECK(plans_for(g, {{{9}}, {{31}}, {{2}}, {{9}}}) == 1);
  Context context(compile(g));
  context.run({ramp({9})});
  CHECK_ERROR(context.run({ramp({13})}), "13 is unlucky");
}

TEST_CASE("a refusal names the input and the dimension, and leaves the state whole") {
  Graph g;
  const AnyValue a = g.input<float>("a", {"rows", "depth"});
  const AnyValue b = g.input<float>("b", {"inner", "columns"});
  const AnyValue runs = g.variable("runs", floats({}, {0}));
  g.add(Assign{}, runs, runs + 1);
  g.output("y", g.add(MatMul{}, a, b));
  Context context(compile(g, {.bounds = {{"depth", 5}}}));
  const auto run = [&](const Ints& left, const Ints& right) {
    return context.run({Tensor(DType::f32, left), Tensor(DType::f32, right)})[0].shape();
  };
  CHECK(run({2, 3}, {3, 4}) == Ints{2, 4});
  CHECK_ERROR(run({2, 6}, {6, 4}), "dimension \"depth\" of input \"a\" is 6, but its bound is 5");
  CHECK_ERROR(run({2, 3}, {4, 4}),
              "\"depth\" of input \"a\" is 3 and \"inner\" of input \"b\" is 4");
  CHECK_ERROR(run({1LL << 40, 0}, {0, 1LL << 40}), "\"rows\" of input \"a\" is 1099511627776");
  const Tensors inputs{ramp({2, 3}), ramp({3, 4})};
  const Tensors wrong{ramp({2, 5})};
  CHECK_ERROR(context.run(inputs, wrong), "output \"y\" must be f32[2,4] for these inputs");
  CHECK(run({7, 5}, {5, 1}) == Ints{7, 1});
  CHECK(context.variable("runs") == floats({}, {2}));
  CHECK_ERROR(compile(g, {.bounds = {{"height", 5}}}), "no input has a dimension \"height\"");
}

/// Runs a new context once on each set of shapes, and checks it against one that has no bounds.
/// Returns how often those runs allocated.
std::int64_t allocations_within(const Graph& g, const std::map<std::string, std::int64_t>& bounds,
                                const std::vector<std::vector<Ints>>& runs) {
  Context bounded(compile(g, {.backend = cpu({1}), .bounds = bounds}));
  Context unbounded(compile(g, {cpu({1})}));
  std::int64_t count = 0;
  for (const std::vector<Ints>& shapes : runs) {
    Tensors inputs;
    for (const Ints& shape : shapes) inputs.push_back(ramp(shape));
    const Tensors expected = unbounded.run(inputs);
    Tensors outputs;
    for (const Tensor& each : expected) outputs.emplace_back(each.dtype(), each.shape());
    const std::int64_t before = allocation_count();
    bounded.run(inputs, outputs);
    count += allocation_count() - before;
    check_close(outputs, expected);
  }
  CHECK(bounded.program().plan_count() == 1);
  return count;
}

TEST_CASE("within bounds a run allocates nothing, even at a size that it has never met") {
  std::vector<std::vector<Ints>> runs;
  for (std::int64_t length = 0; length <= 40; ++length)
    runs.push_back({{1 + length % 4, length, 8}});
  CHECK(allocations_within(exported_layer(), {{"batch", 4}, {"length", 40}}, runs) == 0);
}

TEST_CASE("that holds where the size decides the kernel, and so the form of the weights") {
  Graph g;
  AnyValue x = g.input<float>("x", {1, 32, "height", "width"});
  x = g.add(Relu{}, g.add(Conv{.pads = {1, 1, 1, 1}}, x, weights(g, {32, 32, 3, 3})));
  x = g.add(HardSwish{}, g.add(Conv{}, x, weights(g, {96, 32, 1, 1})));
  x = g.add(Conv{.pads = {1, 1, 1, 1}, .groups = 96}, x, weights(g, {96, 1, 3, 3}));
  g.output("y", g.add(GlobalAveragePool{}, x));
  std::vector<std::vector<Ints>> runs;
  for (std::int64_t i = 0; i < 48; ++i) runs.push_back({{1, 32, 1 + i, 1 + i * 7 % 48}});
  CHECK(allocations_within(g, {{"height", 48}, {"width", 48}}, runs) == 0);
}

TEST_CASE("that holds in the body of a loop") {
  Graph g;
  const AnyValue x = g.input<float>("x", {"steps", "batch", 4});
  g.output("y", g.value({g.add_node(Recurrent{Cell::lstm},
                                    {x, weights(g, {1, 32, 4}), weights(g, {1, 32, 8})})}));
  std::vector<std::vector<Ints>> runs;
  for (std::int64_t i = 2; i <= 12; ++i) runs.push_back({{32 - i, i, 4}});
  CHECK(allocations_within(g, {{"steps", 30}, {"batch", 12}}, runs) == 0);
}

TEST_CASE("that holds of a Tile whose repeats follow from sizes") {
  Graph g;
  const AnyValue x = g.input<float>("x", {"rows", 3});
  const AnyValue like = g.input<float>("like", {"copies", 2});
  g.output("y", deferred_to(g.add(ShapeOf{}, like), Tile{}, "repeats", x));
  const std::vector<std::vector<Ints>> runs{{{5, 3}, {3, 2}}, {{1, 3}, {7, 2}}, {{6, 3}, {0, 2}}};
  CHECK(plans_for(g, {runs[0], runs[2]}) == 1);
  CHECK(allocations_within(g, {{"rows", 9}, {"copies", 9}}, runs) == 0);
}

/// The operator on its first sample, where the first size of the first input is named. So is that
/// of any other input of its rank and size. Nothing if the operator does not take those in f32.
std::optional<Graph> with_first_size_open(const Subject& subject) try {
  const Sample sample = subject.options.samples.empty()
                            ? Sample(subject.op.sig().inputs.size(), {5, 3})
                            : subject.options.samples[0];
  if (sample.empty() || sample[0].values || sample[0].shape.empty()) return std::nullopt;
  Graph g;
  std::vector<AnyValue> inputs;
  for (const SampleInput& input : sample) {
    Shape shape = input.shape;
    if (shape.rank() == sample[0].shape.size() && shape[0].is(sample[0].shape[0])) shape[0] = "n";
    inputs.push_back(input.values
                         ? g.constant(input.values)
                         : g.input(detail::concat("x", inputs.size()), {DType::f32, shape}));
  }
  for (const AnyValue& y : g.values(g.add_node(subject.op, inputs)))
    g.output(detail::concat("y", g.outputs().size()), y);
  return g;
} catch (const Error&) {
  return std::nullopt;
}

TEST_CASE("that holds of each operator that is not a composition") {
  int count = 0;
  for (const Subject& subject : subjects()) {
    INFO(subject.op.name());
    const std::optional<Graph> g = with_first_size_open(subject);
    if (!g || subject.op.record().compose != nullptr) continue;
    std::vector<TensorType> types;
    std::vector<Ints> shapes;
    for (const NodeId id : g->inputs()) {
      shapes.emplace_back();
      for (const Dim& dim : g->type({id}).shape)
        shapes.back().push_back(dim.known() ? dim.size() : 13);
      types.push_back({DType::f32, shapes.back()});
    }
    try {
      infer_from({types})(*g);
    } catch (const Error&) {
      // Its attributes or its other inputs fix that size.
      continue;
    }
    CHECK(allocations_within(*g, {{"n", 20}}, {shapes}) == 0);
    ++count;
  }
  CHECK(count > 60);
}

TEST_CASE("serving ever more sizes takes no more memory") {
  Graph g;
  const AnyValue x = g.input<float>("x", {"n"});
  g.output("y", g.add(ReduceSum{}, g.add(Concat{}, x * x, x)));
  Context context(compile(g, {cpu({1})}));
  std::vector<float> elements(3000);
  const auto live_after = [&](std::int64_t from, std::int64_t to) {
    for (std::int64_t n = from; n > to; --n)
      context.run({Tensor::borrow(std::span(elements).first(n), {n})});
    return std::pair(live_allocations(), context.allocated_bytes());
  };
  const auto early = live_after(3000, 2900);
  CHECK(live_after(2900, 900) == early);
}

TEST_CASE("a stack keeps its rows while it grows to many megabytes") {
  constexpr std::int64_t width = 40'000;
  Graph body;
  const AnyValue trip = body.input<std::int64_t>("trip", {});
  body.output("", trip < 59);
  body.output("", body.add(Expand{{width}}, body.add<float>(Cast{}, trip)));
  Graph g;
  const AnyValue limit = g.input<std::int64_t>("limit", {});
  const Loop loop{.body = std::make_shared<const Graph>(std::move(body))};
  g.output("rows", g.value({g.add_node(loop, {limit > 0, limit})}));

  Tensor expected(DType::f32, {60, width});
  for (std::int64_t i = 0; float& each : expected.values<float>())
    each = static_cast<float>(static_cast<std::int64_t>(i++ / width));
  CHECK(Model(g).run({Tensor::of<std::int64_t>({}, {1000})})[0] == expected);
}

TEST_CASE("the memory of earlier sizes does not count against the limit") {
  Graph g(Registry().with_limits({.memory_bytes = 30'000}));
  const AnyValue x = g.input<float>("x", {"n"});
  g.output("y", g.add(ReduceSum{}, g.add(Concat{}, x, x, x, x, x)));
  Context context(compile(g, {cpu({1})}));
  for (const std::int64_t n : {900, 1000}) CHECK_NOTHROW(context.run({ramp({n})}));
  CHECK_ERROR(context.run({ramp({1400})}), "memory_bytes");
  CHECK_NOTHROW(context.run({ramp({1001})}));
}

TEST_CASE("a value that would be huge is still tiled") {
  Graph g;
  const AnyValue x = g.input<float>("x", {"n"});
  g.output("y", g.add(ReduceSum{{1}, false}, g.add(Abs{}, g.add(Unsqueeze{{1}}, x) - x)));
  Context context(compile(g));
  context.run({ramp({10})});
  const Tensor y = context.run({Tensor::full(DType::f32, {5000}, 1)})[0];
  CHECK(y == Tensor(DType::f32, {5000}));
  CHECK(context.allocated_bytes() < 5000 * 5000);
}

TEST_CASE("inputs and outputs go by name") {
  Graph g;
  const AnyValue a = g.input<float>("a", {"n"});
  g.output("difference", a - g.input<float>("b", {"n"}));
  const Model model(g);
  const Tensor one = floats({1}, {1});
  CHECK(model.run_named({{"b", one}, {"a", floats({1}, {5})}}) ==
        NamedTensors{{"difference", floats({1}, {4})}});
  CHECK_ERROR(model.run_named({{"a", one}}), "input \"b\" is missing");
  CHECK_ERROR(model.run_named({{"a", one}, {"b", one}, {"c", one}}),
              "there is no input named \"c\"");
}

TEST_CASE("a plan prints its guards and its instructions") {
  Context context(compile(exported_layer()));
  context.run({ramp({1, 5, 8})});
  const std::string text = to_string(context.program());
  INFO(text);
  CHECK(text.find("guard -length+40 >= 0") != std::string::npos);
  CHECK(text.find("length,8] = MatMul+Tanh") != std::string::npos);
  CHECK(text.find("ShapeOf") == std::string::npos);
}

}  // namespace
}  // namespace tenon::test
