/// Graphs of which the CPU runs a part.

#include <tenon/op/cuda_kernel.hpp>
#include <tenon/op/kernel.hpp>
#include <tenon/ops/builtins.hpp>

#include "cuda/nvidia/driver.hpp"
#include "gpu.hpp"
#include "runtime/plans.hpp"

namespace tenon::test {
namespace {

using namespace ops;

/// Returns the vector that it holds, and keeps a new one.
struct Exchange {
  static constexpr auto sig = signature({.name = "Exchange",
                                         .inputs = {"mutable held: f32[n]", "x: f32[n]"},
                                         .outputs = {"y: f32[n]"}});
  static inline int launches = 0;

  void compute(auto& held, const auto& x, auto& y) const {
    std::ranges::copy(held, y.begin());
    std::ranges::copy(x, held.begin());
  }
};

constexpr auto exchange_on_gpu =
    cuda_kernel<Exchange>([](const Exchange& /*op*/, CUstream stream, auto held, auto x, auto y) {
      using namespace detail::kernels::cuda;
      const auto copy = [&](const auto& to, const auto& from) {
        Driver::open().cuMemcpyAsync(device_pointer(to.data), device_pointer(from.data),
                                     to.size * sizeof(float), stream);
      };
      copy(y, held);
      copy(held, x);
      ++Exchange::launches;
    });

/// Gives ten times its last input, negated, plus the constant that it put in between.
Graph delay(const Registry& registry) {
  Graph g(registry);
  const auto held = g.variable<float>("held", floats({2}, {1, 2}));
  const auto earlier = g.add(Exchange{}, held, -g.input<float>("x", {2}));
  const auto other = g.variable<float>("other", floats({2}, {0, 0}));
  g.output("y", earlier * 10 + g.add(Exchange{}, other, g.constant<float>(floats({2}, {1, 1}))));
  return g;
}

void check_delay(Context& context) {
  check_close(context.run({floats({2}, {0, 1})}), {floats({2}, {10, 20})}, 0);
  for (const float k : {1.0F, 2.0F, 3.0F, 4.0F}) {
    check_close(context.run({floats({2}, {k, k + 1})}), {floats({2}, {11 - 10 * k, 1 - 10 * k})},
                0);
  }
}

TEST_CASE("a kernel-form operator falls back to the CPU") {
  Context context(compile(delay(operators<Exchange>), {gpu()}));
  REQUIRE(context.program().fallbacks().size() == 2);
  CHECK(context.program().fallbacks()[0] == "Exchange \"exchange\"");
  check_delay(context);
}

TEST_CASE("with a launch attached it runs on the GPU, and is recorded with the rest") {
  Context context(compile(delay(operators<Exchange> | exchange_on_gpu), {gpu()}));
  CHECK(context.program().fallbacks().empty());
  Exchange::launches = 0;
  check_delay(context);
  // Each of the two nodes, in the first run and in the one that is recorded.
  CHECK(Exchange::launches == 4);
}

TEST_CASE("a formula with a CPU kernel attached is still a formula on the GPU") {
  Graph g(builtins | cpu_kernel<Relu>([](const Relu& /*op*/, const auto& /*x*/, auto& /*y*/) {
            fail("the CPU's kernel ran");
          }));
  g.output("y", g.add(Relu{}, g.input<float>("x", {2})));
  check_close(run_on_gpu(g, {floats({2}, {-1, 2})}), {floats({2}, {0, 2})}, 0);
}

Subgraph branch(const std::function<AnyValue(AnyValue, AnyValue)>& body) {
  Graph g;
  const AnyValue x = g.input("x", {});
  g.output("y", body(x, g.input("w", {})));
  return std::make_shared<const Graph>(std::move(g));
}

/// Only a CPU can run it.
struct Reverse {
  static constexpr auto sig =
      signature({.name = "Reverse", .inputs = {"x: f32[n]"}, .outputs = {"y: f32[n]"}});

  void compute(const auto& x, auto& y) const { std::reverse_copy(x.begin(), x.end(), y.begin()); }
};

TEST_CASE("a branch is chosen anew in each run, and may fall back inside") {
  const If op{branch([](AnyValue x, AnyValue w) { return x * w; }),
              branch([](AnyValue x, AnyValue w) { return x.graph().add(Reverse{}, -x) + w; })};
  Graph g;
  const auto x = g.input<float>("x", {2});
  const auto is_positive = g.add(ReduceSum{.keep_dims = false}, x) > 0;
  g.output("y", g.add(op, is_positive, x, g.constant(floats({2}, {10, 20})))[0]);
  Context context(compile(g, {gpu()}));
  for (int turn = 0; turn < 2; ++turn) {
    check_close(context.run({floats({2}, {1, 2})}), {floats({2}, {10, 40})}, 0);
    check_close(context.run({floats({2}, {-1, -2})}), {floats({2}, {12, 21})}, 0);
  }
}

AnyValue in_group(AnyValue value, const std::string& group) {
  value.graph().annotate(value.entry().node, "group", group);
  return value;
}

Graph in_two_groups() {
  Graph g;
  const AnyValue x = g.input<float>("x", {4, 16});
  const AnyValue k = g.input<float>("k", {16});
  const AnyValue a = in_group(g.add(Sin{}, x), "left");
  const AnyValue b = in_group(g.add(MatMul{}, a * k, weights(g, {16, 16})), "right");
  const AnyValue flat = in_group(g.add(Flatten{0}, b + a), "left");
  const AnyValue total =
      in_group(g.variable("total", floats({1, 64}, std::vector(64, 1.0F))), "right");
  g.add(Assign{}, total, in_group(total + flat, "right"));
  g.output("left", in_group(g.add(ReduceSum{}, g.add(Tanh{}, flat)), "left"));
  g.output("right", total);
  return g;
}

TEST_CASE("a graph may be split between the CPU and GPUs") {
  const Graph g = in_two_groups();
  const Graph placed = place_devices("group", {{"left", 0}, {"right", 1}})(g);
  // Without the pass there are no Copy nodes, and lowering has to stage what crosses.
  Graph bare = g;
  for (NodeId id = 0; id < bare.size(); ++id) bare.place(id, id % 2);

  const Tensors inputs = random_inputs(g);
  using Devices = std::vector<Backend>;
  for (const Devices& devices :
       {Devices{cpu(), gpu()}, Devices{gpu(), cpu()}, Devices{gpu(), gpu_without_cudnn()}}) {
    for (const Graph& split : {optimise(placed), infer(bare)}) {
      INFO(to_string(split), to_string(devices[0]), " and ", to_string(devices[1]));
      Context reference(compile(g));
      Context context(lower(devices)(plan_memory(split)));
      for (int turn = 0; turn < 3; ++turn) check_close(context.run(inputs), reference.run(inputs));
      const auto& tasks = context.program().plans().only()->instructions;
      CHECK(std::ranges::count(tasks, tasks[0].memory, &detail::PlanInstruction::memory) <
            std::ssize(tasks));
    }
  }
}

}  // namespace
}  // namespace tenon::test
