/// What `compile` makes loop programs of. The unoptimised graph is the reference.

#include "../../../docs/examples/loop_bodies.hpp"
#include "support/support.hpp"

namespace tenon::test {
namespace {

std::string planned(const Graph& g) { return outline(optimise_for(cpu())(g)); }

void check_against_plain(const Graph& g, double tolerance = 1e-5) {
  const Tensors inputs = random_inputs(g);
  check_close(run(g, inputs), run_reference(g, inputs), tolerance);
}

/// For each of the points x, a sum over the points z, spelled as an exporter would.
AnyValue spelled_kernel(const AnyValue& x, const AnyValue& z) {
  Graph& g = x.graph();
  const AnyValue d = g.add(ops::Unsqueeze{{1}}, x) - g.add(ops::Unsqueeze{{0}}, z);
  return math::exp(-g.add(ops::ReduceSum{{2}, false}, d * d));
}

TEST_CASE("a body takes in the formulas around it, and drops the outputs that nothing reads") {
  Graph g;
  const AnyValue x = g.input<float>("x", {70, 3});
  const AnyValue m = g.input<float>("m", {70});
  const auto [energy, force] = g.add(example::Gravity{}, x, math::abs(m) + 1);
  g.output("y", math::tanh(energy / 1000) * m);
  const Graph optimised = optimise_for(cpu())(g);
  const Node& last = optimised[optimised.outputs()[0].entry.node];
  CHECK(last.op.is<ops::LoopProgram>());
  CHECK(last.outputs.size() == 1);
  check_against_plain(g);

  Graph stencil;
  const AnyValue u = stencil.input<float>("u", {9, 70});
  stencil.output("y", math::max(stencil.add(example::Leapfrog{}, math::sin(u), u, u), 0) * 2);
  CHECK(planned(stencil) == "LoopProgram");
  check_against_plain(stencil);
}

TEST_CASE(
    "a sum over pairs that is spelled with broadcasting stores none, and nor does its gradient") {
  Graph g(builtins);
  const AnyValue x = g.input<float>("x", {600, 3});
  const AnyValue kernel = spelled_kernel(x, g.input<float>("z", {700, 3}));
  g.output("sums", g.add(ops::ReduceSum{{1}}, kernel));
  g.output("mean", g.add(ops::ReduceMean{}, kernel));
  g.output("nearest", g.add(ops::ReduceMax{{0}, false}, kernel));
  CHECK(planned(g) == "Unsqueeze Unsqueeze LoopProgram LoopProgram LoopProgram");
  check_against_plain(g);

  const Graph both = gradient({.of = {"sums"}})(g);
  CHECK(compile(both, {cpu({1})}).arena_bytes() < 600 * 700);
  check_against_plain(both);

  g.output("pairs", kernel);
  CHECK(planned(g).find("LoopProgram") == std::string::npos);
}

TEST_CASE("what reads all pairs, and is no reduction, keeps its own kernel") {
  Graph g(builtins);
  const AnyValue pairs = g.input<float>("x", {600, 1}) - g.input<float>("z", {700});
  g.output("position", g.add(ops::ArgMax{1}, pairs));
  g.output("product", g.add(ops::MatMul{}, pairs, g.input<float>("w", {700, 2})));
  CHECK(planned(g).find("LoopProgram") == std::string::npos);
  check_against_plain(g, 1e-4);
}

TEST_CASE("a stencil overwrites an input only if it reads that in its own place alone") {
  for (const int computed : {0, 1, 2}) {
    Graph g;
    std::vector<AnyValue> fields(3, g.input<float>("x", {33, 70}));
    fields[computed] = g.add(ops::CumSum{0}, fields[computed]);
    g.output("y", g.add(ops::CumSum{1}, g.value({g.add_node(example::Leapfrog{}, fields)})));
    const Graph placed = plan_memory(optimise_for(cpu())(g));
    const Entry next = placed[placed.outputs()[0].entry.node].inputs[0];
    CHECK((placed.analysis<MemoryPlan>().in_place[placed.entry_index(next)] >= 0) ==
          (computed != 1));
    check_against_plain(g, 1e-4);
  }
}

TEST_CASE("a sum over pairs of open sizes has one plan") {
  const auto graph_for = [](const Dim& n, const Dim& m) {
    Graph g(builtins);
    const AnyValue x = g.input<float>("x", {n, 2});
    g.output("y", g.add(ops::ReduceSum{{1}}, spelled_kernel(x, g.input<float>("z", {m, 2}))));
    return g;
  };
  const Program program = compile(graph_for("n", "m"));
  Context context(program);
  for (const Graph& fixed : {graph_for(5, 9), graph_for(130, 3)}) {
    const Tensors inputs = random_inputs(fixed);
    check_close(context.run(inputs), run_reference(fixed, inputs));
  }
  CHECK(program.plan_count() == 1);
  CHECK(to_string(program).find("LoopProgram") != std::string::npos);
}

TEST_CASE("a Scan of formulas and sums becomes a scan, and so does its gradient") {
  Graph step;
  const AnyValue h = step.input<float>("h", {20, 6});
  const AnyValue dt = step.input<float>("dt", {20, 1});
  const AnyValue b = step.input<float>("b", {6});
  const AnyValue next =
      math::exp(-math::abs(dt) * step.constant(Tensor::full(DType::f32, {6}, 2))) * h + dt * b;
  step.output("next", next);
  step.output("y", step.add(ops::ReduceSum{{1}, false}, next * b));

  Graph g(builtins);
  const ops::Scan scan{std::make_shared<const Graph>(step), 1, {0, 1}, {}, {0, 1}};
  const NodeId id =
      g.add_node(scan, {g.input<float>("h", {20, 6}), g.input<float>("dt", {90, 20, 1}),
                        g.input<float>("b", {6, 90})});
  g.output("last", g.value({id, 0}));
  g.output("y", g.value({id, 1}));
  CHECK(planned(g) == "LoopProgram");
  check_against_plain(g);
  check_against_plain(gradient()(g));
}

}  // namespace
}  // namespace tenon::test
