#include <tenon/tenon.hpp>

#include "support/allocations.hpp"
#include "support/onnx_writer.hpp"
#include "support/subgraph.hpp"
#include "support/support.hpp"

namespace tenon::test {
namespace {

using namespace ops;

Tensor integer(std::int64_t value) { return Tensor::scalar(value); }

/// A Loop that carries the input x. Without a limit here, that is an input too.
Graph looping(const Subgraph& body, const Shape& shape, const Tensor& limit = {}) {
  Graph g;
  const AnyValue x = g.input<float>("x", shape);
  const AnyValue most = limit ? g.constant(limit) : g.input<std::int64_t>("limit", {});
  for (const AnyValue& y : g.values(g.add_node(Loop{body, 1}, {always(g), most, x})))
    g.output("", y);
  return g;
}

/// Adds the step's number to the input x, and stacks what it had. Without a count here, that is an
/// input too.
Graph accumulating(const Shape& shape, const Tensor& count = {}) {
  Graph g;
  const AnyValue x = g.input<float>("x", shape);
  const auto [last, earlier] =
      repeat(count ? g.constant(count) : g.input<std::int64_t>("count", {}), x,
             [](auto sum, auto step) { return std::tuple{sum + cast<float>(step), sum}; });
  g.output("", last);
  g.output("", earlier);
  return g;
}

TEST_CASE("a loop comes back from ONNX") {
  const Folder folder;
  const Graph g = accumulating({2});
  save_onnx(g, folder / "loop.onnx");
  const Tensors inputs{floats({2}, {1, 2}), Tensor::scalar<std::int64_t>(3)};
  CHECK(Model(load_onnx(folder / "loop.onnx")).run(inputs) == Model(g).run(inputs));
}

TEST_CASE("a loop runs until its limit or its condition, in one program that allocates nothing") {
  const Subgraph doubling = subgraph(2, [](Graph& g, const Values& in) {
    const AnyValue twice = in[1] + in[1];
    return Values{twice < g.constant(floats({}, {100})), twice};
  });
  Context context(compile(looping(doubling, {1})));
  const Tensor one = floats({1}, {1});
  CHECK(context.run({one, integer(3)})[0] == floats({1}, {8}));
  CHECK(context.run({one, integer(-1)})[0] == one);
  const Tensors inputs{one, integer(1000)};
  const Tensors outputs{Tensor(DType::f32, {1})};
  const std::int64_t before = allocation_count();
  context.run(inputs, outputs);
  const std::int64_t after = allocation_count();
  CHECK(after == before);
  CHECK(outputs[0] == floats({1}, {128}));
}

TEST_CASE("a loop of known length is unrolled if it is short, and gives the same either way") {
  for (const std::int64_t trips : {0, 3, 500}) {
    const Graph g = accumulating({1}, integer(trips));
    CHECK((outline(optimise(g)).find("Loop") != std::string::npos) == (trips == 500));
    std::vector<float> sums{5};
    for (int i = 0; i < trips; ++i) sums.push_back(sums.back() + static_cast<float>(i));
    const Tensors expected{floats({1}, {sums.back()}),
                           floats({trips, 1}, {sums.begin(), sums.end() - 1})};
    CHECK(run(g, {floats({1}, {5})}) == expected);
    CHECK(run_reference(g, {floats({1}, {5})}) == expected);
    CHECK(Model(accumulating({"n"})).run({floats({1}, {5}), integer(trips)}) == expected);
  }
}

TEST_CASE("a body follows a size of the graph around it that none of its own inputs has") {
  Graph g;
  const AnyValue size = g.add(ShapeOf{}, g.input<float>("x", {"n"}));
  const auto step = [&](auto sum, auto number) { return sum + cast<float>(size + 0 * number); };
  g.output("", repeat(g.input<std::int64_t>("limit", {}), g.constant(floats({1}, {0})), step));
  Context context(compile(g));
  for (const std::int64_t n : {3, 5, 0, 3}) {
    const Tensors inputs{Tensor(DType::f32, {n}), integer(4)};
    CHECK(context.run(inputs)[0] == floats({1}, {4 * static_cast<float>(n)}));
  }
}

TEST_CASE("a loop past the limit on trips is refused, and its context goes on working") {
  Context context(compile(accumulating({"n"})));
  CHECK_ERROR(context.run({floats({1}, {5}), integer(1LL << 40)}), "loop_trips");
  CHECK(context.run({floats({1}, {5}), integer(3)})[0] == floats({1}, {8}));
}

TEST_CASE("carried values may swap places") {
  Graph g;
  const std::tuple start{g.constant(floats({}, {1})), g.constant(floats({}, {2}))};
  const auto [first, second] = repeat(g.input<std::int64_t>("limit", {}), start,
                                      [](auto a, auto b) { return std::tuple{b, a}; });
  g.output("", first);
  g.output("", second);
  CHECK(run(g, {integer(3)}) == Tensors{floats({}, {2}), floats({}, {1})});
}

TEST_CASE("a carried value may grow, but what is stacked may not") {
  const auto growing = [](bool stacks) {
    return subgraph(2, [=](Graph& g, const Values& in) {
      Values results{always(g), g.add(Concat{}, in[1], in[1])};
      if (stacks) results.push_back(in[1]);
      return results;
    });
  };
  const Tensor x = floats({1}, {3});
  const Tensor grown = Tensor::full(DType::f32, {8}, 3);
  CHECK(Model(looping(growing(false), {1})).run({x, integer(3)})[0] == grown);
  CHECK(run(looping(growing(false), {1}, integer(3)), {x})[0] == grown);
  CHECK_ERROR(Model(looping(growing(true), {1})).run({x, integer(2)}),
              "Loop \"loop\": it cannot stack f32[1] and f32[2]");
}

TEST_CASE("a scan takes sequences of any length, and has a gradient") {
  const Scan products{subgraph(2,
                               [](Graph& /*g*/, const Values& in) {
                                 const AnyValue product = in[0] * in[1];
                                 return Values{product, product};
                               }),
                      1,
                      {-1},
                      {1},
                      {1}};
  Graph g;
  const AnyValue x = g.input<float>("x", {1, "n"});
  const Values ys = g.values(g.add_node(products, {g.constant(floats({1}, {1})), x}));
  CHECK(to_string(ys[1].type()) == "f32[1,n]");
  g.output("", ys[1]);
  g.output("", gradients({ys[0]}, {x})[0]);
  const Model model(g);
  check_close(model.run({floats({1, 3}, {2, 3, 4})}),
              {floats({1, 3}, {4, 12, 24}), floats({1, 3}, {12, 8, 6})}, 0);
  const Tensor ones = Tensor::full(DType::f32, {1, 60}, 1);
  check_close(model.run({ones}), {ones, ones}, 0);
}

Graph choosing(const Subgraph& first, const Subgraph& second) {
  Graph g;
  const AnyValue x = g.input<float>("x", {3});
  g.output("", g.add(If{first, second}, g.add(ReduceSum{}, x) > 0, x)[0]);
  return g;
}

Subgraph negating() {
  return subgraph(1, [](Graph& /*g*/, const Values& in) { return Values{-in[0]}; });
}

TEST_CASE("branches may give different shapes") {
  const Subgraph positions = subgraph(1, [](Graph& g, const Values& in) {
    return Values{g.add<float>(Cast{}, g.add(NonZero{}, in[0]))};
  });
  const Model model(choosing(positions, negating()));
  CHECK(model.run({floats({3}, {1, 0, 1})})[0] == floats({1, 2}, {0, 2}));
  CHECK(model.run({floats({3}, {-1, -2, 1})})[0] == floats({3}, {1, 2, -1}));
}

TEST_CASE("a branch that folding finds invalid is an error only if it is taken") {
  const Subgraph invalid = subgraph(1, [](Graph& g, const Values& in) {
    const AnyValue longer = g.add(ShapeOf{}, in[0]) + 1;
    return g.values(g.add_node(Op(Reshape{}).deferring("shape"), {in[0], longer}));
  });
  Context context(compile(choosing(invalid, negating())));
  CHECK(context.run({floats({3}, {-1, -2, 1})})[0] == floats({3}, {1, 2, -1}));
  CHECK_ERROR(context.run({floats({3}, {1, 2, 3})}), "cannot reshape [3] to [4]");
}

}  // namespace
}  // namespace tenon::test
