/// Gradients of loops, scans and recurrent layers.

#include "support/subgraph.hpp"
#include "train/at_sizes.hpp"

namespace tenon::test {
namespace {

using namespace ops;

void output_all(Graph& g, NodeId id) {
  for (const AnyValue& y : g.values(id)) g.output("y" + std::to_string(g.outputs().size()), y);
}

/// state = tanh(state w + a b), where the sequence a is read forwards, and b backwards along
/// axis 1.
Graph scanning(const Dim& length) {
  const Subgraph step = subgraph(4, [](Graph& g, const Values& in) {
    const AnyValue state = g.add(Tanh{}, g.add(MatMul{}, in[0], in[3]) + in[1] * in[2]);
    return Values{state, state * in[1]};
  });
  Graph g;
  const Values inputs{g.input<double>("state", {3}), g.input<double>("a", {length, 3}),
                      g.input<double>("b", {3, length}), g.input<double>("w", {3, 3})};
  output_all(g, g.add_node(ops::Scan{step, 1, {0, 1}, {}, {0, 1}}, inputs));
  return g;
}

Tensors scan_inputs(std::int64_t length) {
  return {seeded({3}), seeded({length, 3}), seeded({3, length}), seeded({3, 3})};
}

TEST_CASE("one plan has the gradient of a scan at any length") {
  check_gradients_in_one_plan(scanning("n"),
                              {scan_inputs(5), scan_inputs(0), scan_inputs(1), scan_inputs(40)});
}

TEST_CASE("a scan has second derivatives") {
  check_gradients_in_one_plan(gradient()(scanning("n")), {scan_inputs(4), scan_inputs(25)}, 1e-10);
  CHECK_NOTHROW(
      detail::kit::require_differences(detail::kit::gradients_of(scanning(25)), scan_inputs(25)));
}

TEST_CASE("the backward graph of a scan does not grow with its length") {
  CHECK(optimise(gradient()(scanning(100))).size() == optimise(gradient()(scanning(5000))).size());
}

TEST_CASE("a loop that keeps few of its steps has the same gradients") {
  const passes::Gradient frugal{.recompute = {.automatic = true}};
  for (const std::int64_t length : {0, 1, 2, 49, 50, 150}) {
    const Tensors inputs = scan_inputs(length);
    check_close(run(frugal(scanning(length)), inputs), run(gradient()(scanning(length)), inputs),
                1e-12);
  }
  CHECK_NOTHROW(detail::kit::require_differences(frugal(scanning(30)), scan_inputs(30)));
}

TEST_CASE("a loop keeps about the square root of its steps once they are large") {
  const auto summing = [](const Dim& steps) {
    Graph g;
    const AnyValue start = g.input<double>("state", {1024});
    const AnyValue x = g.input<double>("x", {steps});
    g.output("y", repeat(length(x), start, [&](auto u, auto t) { return math::sin(u + x[t]); }));
    return gradient()(g);
  };
  // All the steps would take 8 KiB each.
  CHECK(compile(summing(10'000)).arena_bytes() < 4 * 100 * 8192);
  const Program program = compile(summing("n"));
  Context context(program);
  for (const std::int64_t length : {2100, 2209}) {
    const Tensors inputs{seeded({1024}), seeded({length})};
    check_close(context.run(inputs), run(summing(length), inputs), 1e-12);
  }
  CHECK(program.plan_count() == 1);
  CHECK(context.allocated_bytes() < 6 * 47 * 8192);
}

TEST_CASE("a loop that stops on its data has gradients") {
  // x is multiplied by w until it passes 100.
  const Subgraph step = subgraph(3, [](Graph& g, const Values& in) {
    const AnyValue next = in[1] * in[2];
    return Values{next < g.constant(doubles({100})), next};
  });
  Graph g;
  const AnyValue x = g.input<double>("x", {1});
  const AnyValue w = g.input<double>("w", {1});
  output_all(g, g.add_node(Loop{step, 1}, {always(g), g.input<std::int64_t>("limit", {}), x, w}));
  Context first(compile(gradient()(g)));
  Context second(
      compile(gradient({.of = {"w_gradient"}, .with_respect_to = {"w"}})(gradient()(g))));
  for (const auto& [limit, trips] :
       {std::pair<std::int64_t, double>(50, 6), {3, 3}, {1, 1}, {0, 0}}) {
    const Tensors inputs{doubles({3}), doubles({2}), Tensor::scalar(limit)};
    const double power = std::pow(2, trips);
    check_close(first.run(inputs),
                {doubles({3 * power}), doubles({power}), doubles({3 * trips * power / 2})}, 1e-14);
    check_close({second.run(inputs).back()}, {doubles({3 * trips * (trips - 1) * power / 4})},
                1e-14);
  }
}

TEST_CASE("a loop's lookups, slices and inner loops have gradients") {
  Graph g;
  const AnyValue start = g.input<double>("state", {2});
  const AnyValue table = g.input<double>("table", {3, 2});
  const AnyValue tokens = g.input<std::int64_t>("tokens", {"n"});
  const auto step = [&](auto state, auto t) {
    const AnyValue row = table[tokens[t]];
    const AnyValue first = reshape(tokens[t], {1});
    const Op slice = Op(Slice{.axes = {0}}).deferring("starts").deferring("ends");
    const AnyValue head =
        g.add(ReduceSum{{0}, false}, g.value({g.add_node(slice, {table, first, first + 2})}));
    return repeat(40, state * head, [&](auto inner) { return math::sin(inner + row); });
  };
  g.output("y", repeat(length(tokens), start, step));
  const auto reading = [](const std::vector<std::int64_t>& ids) {
    return Tensors{seeded({2}), seeded({3, 2}), Tensor::of({std::ssize(ids)}, ids)};
  };
  check_gradients_in_one_plan(g, {reading({2, 0, 2, 1}), reading({1}), reading({})});
}

TEST_CASE("a carried value that grows has gradients") {
  const Subgraph step = subgraph(2, [](Graph& g, const Values& in) {
    return Values{always(g), g.add(Concat{}, in[1], in[1] * in[1])};
  });
  Graph g;
  const AnyValue x = g.input<double>("x", {1});
  output_all(
      g, g.add_node(Loop{step, 1}, {always(g), g.constant(Tensor::scalar<std::int64_t>(2)), x}));
  // The result is x, x^2, x^2 and x^4.
  check_close({run(gradient()(g), {doubles({3})})[1]}, {doubles({1 + 6 + 6 + 108})}, 0);
}

TEST_CASE("the gradient of a weight keeps its digits over many steps") {
  Graph g;
  const AnyValue w = g.input<float>("w", {1});
  const auto step = [&](auto scale) { return std::tuple{scale, scale * w}; };
  g.output("y", std::get<1>(repeat(100'000, g.constant(floats({}, {0.1F})), step)));
  check_close({run(gradient()(g), {floats({1}, {1})})[1]}, {floats({1}, {10'000})}, 2e-7);
}

TEST_CASE("the gradient of a weight keeps its digits over many segments") {
  Graph g;
  const AnyValue w = g.input<float>("w", {1});
  const auto step = [&](auto scale) { return std::tuple{scale, scale * w}; };
  g.output("y", std::get<1>(repeat(60'000, g.constant(floats({}, {0.1F})), step)));
  const passes::Gradient frugal{.recompute = {.automatic = true}};
  // A segment has 245 steps, and each addition errs by at most 6e-8. One long sum errs by 6e-4.
  check_close({run(frugal(g), {floats({1}, {1})})[1]}, {floats({1}, {6'000})}, 245 * 6e-8);
}

TEST_CASE("recurrent layers have gradients for any batch and length, in one plan") {
  for (const auto& [cell, rows] : {std::pair{Cell::tanh, 2}, {Cell::gru, 6}, {Cell::lstm, 8}}) {
    Graph g;
    const Values inputs{g.input<double>("x", {"steps", "batch", 3}),
                        g.input<double>("w", {2, rows, 3}), g.input<double>("r", {2, rows, 2}),
                        g.input<double>("bias", {2, 2, rows}),
                        g.input<double>("state", {2, "batch", 2})};
    output_all(g, g.add_node(Recurrent{cell, Recurrent::Direction::both}, inputs));
    std::vector<Tensors> runs;
    for (const auto& [steps, batch] : {std::pair(12, 3), {1, 1}, {0, 2}}) {
      runs.push_back({seeded({steps, batch, 3}), seeded({2, rows, 3}), seeded({2, rows, 2}),
                      seeded({2, 2, rows}), seeded({2, batch, 2})});
    }
    check_gradients_in_one_plan(g, runs);
  }
}

}  // namespace
}  // namespace tenon::test
