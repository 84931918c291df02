/// Control edges, mutation and subgraphs, which every pass must respect.

#include <tenon/op/kernel.hpp>
#include <tenon/ops/builtins.hpp>
#include <tenon/runtime/model.hpp>

#include "support/support.hpp"

namespace tenon::test {
namespace {

using namespace ops;

/// Gives the number of ticks before it.
struct Tick {
  static constexpr auto sig =
      signature({.name = "Tick", .outputs = {"time: f32[]"}, .traits = {.impure = true}});
  static inline float clock = 0;

  void compute(auto& time) const { time() = clock++; }
};

struct Same {
  static constexpr auto sig =
      signature({.name = "Same", .inputs = {"x: f32"}, .outputs = {"y: f32"}});
  AnyValue compose(AnyValue x) const { return x; }
};

template <class Check>
void after_each_pass(const Graph& g, const Check& check) {
  for (const NamedPass& pass : stock_passes()) {
    const Graph changed = run_passes(g, {"infer", pass.name()});
    INFO(pass.name(), "\n", to_string(changed));
    check(changed);
  }
}

Context context_of(const Graph& g) { return Context((infer | plan_memory | lower(cpu()))(g)); }

TEST_CASE("reads of a variable stay on their side of a write") {
  Graph g;
  const auto v = g.variable<float>("v", floats({2, 2}, {1, 2, 3, 4}));
  const std::vector before{-v, g.add(Identity{}, v), g.add(Same{}, v), g.add(Transpose{}, v),
                           g.add(Reshape{{4}}, v)};
  g.add(Assign{}, v, v * 10);
  g.output("fusable", before[0] + 1);
  g.output("not a duplicate", -v);
  g.output("snapshot", before[1]);
  g.output("composed snapshot", before[2]);
  g.output("transposes", g.add(Transpose{}, before[3]));
  g.output("reshapes", g.add(Reshape{{2, 2}}, before[4]));
  g.output("final", v);

  after_each_pass(g, [](const Graph& changed) {
    Context context = context_of(changed);
    for (const float k : {1.0F, 10.0F}) {
      const auto times = [](float s, float shift = 0) {
        return floats({2, 2}, {s + shift, 2 * s + shift, 3 * s + shift, 4 * s + shift});
      };
      check_close(
          context.run({}),
          {times(-k, 1), times(-10 * k), times(k), times(k), times(k), times(k), times(10 * k)}, 0);
    }
  });
}

TEST_CASE("weights that are variables are neither folded nor prepacked") {
  Graph g;
  const auto w = g.variable<float>("w", floats({1, 1, 1}, {2}));
  g.output("y", g.add(Conv{}, g.constant<float>(floats({1, 1, 2}, {1, 3})), w) * 2);
  Context context(compile(g));
  Context other(context.program());
  context.set_variable("w", floats({1, 1, 1}, {5}));
  check_close(context.run({}), {floats({1, 1, 2}, {10, 30})}, 0);
  check_close(other.run({}), {floats({1, 1, 2}, {4, 12})}, 0);
  context.reset();
  check_close(context.run({}), other.run({}), 0);
  CHECK_ERROR(context.variable("u"), "no variable named \"u\"");
}

TEST_CASE("a control edge that contradicts a write is a cycle") {
  Graph g;
  const auto v = g.variable<float>("v", floats({}, {1}));
  const NodeId read = (-v).entry().node;
  g.control_edge(g.add(Assign{}, v, g.input<float>("x", {})), read);
  CHECK_ERROR(compile(g), "cycle");
}

TEST_CASE("control edges order impure nodes, also through nodes that a pass would remove") {
  Graph g;
  const auto late = g.add(Tick{});
  const auto early = g.add(Tick{});
  const auto c = g.constant<float>(floats({1, 1}, {1}));
  // In turn: foldable, its duplicate, a no-op, a transpose, and compositions of 0 and 5 parts.
  NodeId previous = early.entry().node;
  for (const AnyValue& link : {-c, -c, g.add(Identity{}, c), g.add(Transpose{}, c),
                               g.add(Same{}, c), g.add(Softmax{}, c), late}) {
    g.control_edge(std::exchange(previous, link.entry().node), link.entry().node);
  }
  g.add(Tick{});
  g.output("gap", late - early);

  after_each_pass(g, [](const Graph& changed) {
    Tick::clock = 0;
    check_close(context_of(changed).run({}), {floats({}, {1})}, 0);
    CHECK(Tick::clock == 3);
  });
}

Subgraph branch(const std::function<AnyValue(AnyValue, AnyValue)>& body) {
  Graph g;
  const AnyValue x = g.input("x", {});
  g.output("y", body(x, g.input("w", {})));
  return std::make_shared<const Graph>(std::move(g));
}

Graph conditional(const std::function<AnyValue(Graph&)>& condition) {
  const If op{branch([](AnyValue x, AnyValue w) {
                Graph& g = x.graph();
                g.add(Sin{}, x);
                const AnyValue y = g.add(Conv{}, g.add(Identity{}, x), -w);
                return g.add(Relu{}, y) + g.add(Relu{}, y);
              }),
              branch([](AnyValue x, AnyValue /*w*/) { return x; })};
  Graph g;
  const auto x = g.input<float>("x", {1, 2, 3});
  const AnyValue flag = condition(g);
  g.output("y", g.add(op, flag, x, g.constant(floats({2, 2, 1}, {-1, 0, -1, 1})))[0]);
  return g;
}

TEST_CASE("passes work inside subgraphs, and only the chosen branch runs") {
  const Graph g = conditional([](Graph& graph) { return graph.input<bool>("flag", {}); });
  CHECK(g.type(g.outputs()[0].entry).shape == Shape{1, 2, 3});
  CHECK(outline(optimise(g)) == "If{Transpose Conv+Relu+Add Transpose|}");
  const Tensor x = floats({1, 2, 3}, {1, -2, 3, 4, -5, 1});
  after_each_pass(g, [&](const Graph& changed) {
    Context context = context_of(changed);
    check_close(context.run({x, Tensor::scalar(true)}), {floats({1, 2, 3}, {2, 0, 6, 0, 6, 4})}, 0);
    check_close(context.run({x, Tensor::scalar(false)}), {x}, 0);
  });
}

TEST_CASE("a branch whose condition is known is inlined") {
  const Graph g =
      conditional([](Graph& graph) { return graph.constant(Tensor::scalar(2.0F)) > 1; });
  CHECK(outline(optimise(g)) == "Transpose Conv+Relu+Add Transpose");
}

TEST_CASE("a node is kept for the effects inside its subgraphs") {
  const Subgraph ticking = branch([](AnyValue x, AnyValue /*w*/) {
    x.graph().add(Tick{});
    return x;
  });
  Graph g;
  const auto x = g.input<float>("x", {});
  g.add(If{ticking, ticking}, x > 0, x, x);
  Tick::clock = 0;
  run(g, {floats({}, {1})});
  CHECK(Tick::clock == 1);
}

TEST_CASE("a branch that does not suit the shapes is an error only if it is taken") {
  const If op{branch([](AnyValue x, AnyValue /*w*/) { return x.graph().add(Squeeze{{0}}, x); }),
              branch([](AnyValue x, AnyValue /*w*/) { return -x; })};
  Graph g;
  const auto x = g.input<float>("x", {"n"});
  g.output("y", g.add(op, g.input<bool>("flag", {}), x, x)[0]);
  const Model model(g);
  check_close(model.run({floats({2}, {1, 2}), Tensor::scalar(false)}), {floats({2}, {-1, -2})}, 0);
  CHECK_ERROR(model.run({floats({2}, {1, 2}), Tensor::scalar(true)}), "the branch that was taken");
}

TEST_CASE("a variable is copied out, and checked on its way in") {
  Graph g;
  const auto x = g.input<float>("x", {});
  g.add(Assign{}, g.variable("v", floats({}, {1})), x + 1);
  Context context(compile(g));
  REQUIRE(context.program().variables().size() == 1);
  CHECK(to_string(context.program().variables()[0].type) == "f32[]");
  const Tensor before = context.variable("v");
  context.run({before});
  check_close({before, context.variable("v")}, {floats({}, {1}), floats({}, {2})}, 0);
  CHECK_ERROR(context.set_variable("v", floats({1}, {0})),
              "variable \"v\" must be f32[], got f32[1]");
}

}  // namespace
}  // namespace tenon::test
