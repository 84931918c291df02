/// Loops that are written as lambdas, and the memory of their carried values.

#include <random>

#include <tenon/tenon.hpp>

#include "support/allocations.hpp"
#include "support/onnx_writer.hpp"
#include "support/subgraph.hpp"
#include "support/support.hpp"

namespace tenon::test {
namespace {

TEST_CASE("a step reads sequences and outer values, and stacks its results, for any length") {
  Graph g;
  const Value<float> x = g.input<float>("x", {"n"});
  const Value<float> decay = g.input<float>("decay", {});
  const auto [last, all] = repeat(length(x), 0 * decay, [&](auto total, auto t) {
    const Value<float> next = math::sqrt(decay) * total + x[t];
    return std::tuple{next, next};
  });
  g.output("last", last);
  g.output("all", all);
  const Folder folder;
  save_graph(g, folder / "scan.json");
  save_onnx(g, folder / "scan.onnx");
  for (const Graph& each :
       {g, load_graph(folder / "scan.json", builtins), load_onnx(folder / "scan.onnx")}) {
    const Model model(each);
    CHECK(model.run({floats({3}, {1, 2, 3}), floats({}, {4})}) ==
          Tensors{floats({}, {11}), floats({3}, {1, 4, 11})});
    CHECK(model.run({floats({0}, {}), floats({}, {4})}) ==
          Tensors{floats({}, {0}), floats({0}, {})});
  }
  // The root does not depend on the step, so it is outside.
  CHECK(outline(prune(g)).ends_with("Formula Loop"));
}

TEST_CASE("an inner step uses the values of the outer one") {
  Graph g;
  const Value<std::int64_t> n = g.input<std::int64_t>("n", {});
  g.output("", repeat(n, 0 * n, [&](auto total, auto i) {
             return repeat(i, total, [&](auto inner, auto j) { return inner + i * j; });
           }));
  // 2 * 1 + 3 * (1 + 2) + 4 * (1 + 2 + 3)
  CHECK(run(g, {Tensor::scalar<std::int64_t>(5)})[0] == Tensor::scalar<std::int64_t>(35));
}

struct Squarings {
  static constexpr auto sig =
      signature({.name = "Squarings", .inputs = {"x: f64[n]"}, .outputs = {"y: f64[n]"}});

  static AnyValue compose(const AnyValue& x) {
    return repeat(x.shape()[0].extent(), x, [](auto each) { return each * each; });
  }
};

TEST_CASE("a composition repeats as often as an open size says, and has derivatives") {
  Graph g;
  const Value<double> x = g.input<double>("x", {"n"});
  const Value<double> y = g.add(Squarings{}, x);
  g.output("", y);
  g.output("", gradients({y}, {x})[0]);
  g.output("", jvp({y}, {x}, {x})[0]);
  const Model model(g);
  CHECK(model.run({doubles({2, 1})}) ==
        Tensors{doubles({16, 1}), doubles({32, 4}), doubles({64, 4})});
  CHECK(model.run({doubles({2, 1, 1})})[1] == doubles({1024, 8, 8}));
}

TEST_CASE("a step that cannot be repeated is refused") {
  Graph g;
  const AnyValue x = g.input<float>("x", {2});
  const AnyValue count = g.variable("count", floats({2}, {0, 0}));
  CHECK_ERROR(repeat(3, x, [&](auto each) { return g.add(ops::Concat{}, each, each); }),
              "value 0 of the state is f32[2], but the step makes it f32[4]");
  CHECK_ERROR(repeat(3, x, [&](auto each) { return g.add(ops::Assign{}, count, x), each; }),
              "Assign \"assign\" has effects");
  CHECK_ERROR(repeat(-1, x, [](auto each) { return each; }), "a loop cannot take -1 steps");
  CHECK_ERROR(repeat(x, x, [](auto each) { return each; }), "a number of steps is an integer");
}

TEST_CASE("a leapfrog step overwrites its oldest field, and nothing is copied or allocated") {
  Graph g;
  const Value<float> start = g.input<float>("start", {65536});
  const auto [old, u] = repeat(1002, std::tuple{start, start},
                               [](auto before, auto now) { return std::tuple{now, now - before}; });
  g.output("u", g.add(ops::ReduceSum{}, u));
  const Program program = compile(g);
  // The body's one copy is that of its condition.
  CHECK(to_string(program).find("Identity") == to_string(program).rfind("Identity"));
  // Two fields take turns, and two are the loop's results.
  CHECK(program.arena_bytes() < 5 * 65536 * 4);
  Context context(program);
  const Tensors inputs{Tensor::full(DType::f32, {65536}, 1)};
  const Tensors outputs = context.run(inputs);
  const std::int64_t before = allocation_count();
  context.run(inputs, outputs);
  const std::int64_t after = allocation_count();
  CHECK(after == before);
  // The step has a period of 6.
  CHECK(outputs[0] == floats({1}, {65536}));
  CHECK(inputs[0] == Tensor::full(DType::f32, {65536}, 1));
}

TEST_CASE("carried values that trade, share and overwrite their memory equal an unrolled loop") {
  for (unsigned seed = 0; seed < 60; ++seed) {
    const auto step = [seed](Values values, const AnyValue& /*number*/) {
      std::mt19937 random(seed);
      const auto any = [&] { return values[random() % values.size()]; };
      for (unsigned added = random() % 4; added > 0; --added) {
        const AnyValue first = any();
        values.push_back(math::sin(first - 0.5 * any()));
      }
      Values results(3 + random() % 2);
      std::ranges::generate(results, any);
      return results;
    };
    const auto with_state = [](const Dim& size) {
      Graph g;
      for (const char* name : {"a", "b", "c"}) g.input<double>(name, {size});
      return g;
    };
    Graph looped = with_state(seed % 2 == 0 ? Dim(5) : Dim("n"));
    const Values start{looped.value({0}), looped.value({1}), looped.value({2})};
    for (const AnyValue& y : repeat(looped.input<int>("steps", {}), start, step)) {
      looped.output("", y.shape().rank() > 1 ? y[-1] : y);
    }
    Context context(compile(looped));
    Graph unrolled = with_state(5);
    const Tensors inputs = random_inputs(unrolled);
    Values state{unrolled.value({0}), unrolled.value({1}), unrolled.value({2})};
    for (int steps = 1; steps <= 4; ++steps) {
      state = step({state.begin(), state.begin() + 3}, {});
      Graph copy = unrolled;
      for (const AnyValue& y : state) copy.output("", copy.value(y.entry()));
      INFO("seed ", seed, ", ", steps, " steps");
      check_close(context.run({inputs[0], inputs[1], inputs[2], Tensor::scalar(steps)}),
                  run_reference(copy, inputs), 1e-13);
    }
  }
}

}  // namespace
}  // namespace tenon::test
