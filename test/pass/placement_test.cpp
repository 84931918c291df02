/// Where tensors and nodes go: memory, devices, and the order of writes.

#include <tenon/op/kernel.hpp>
#include <tenon/ops/builtins.hpp>

#include "support/support.hpp"

namespace tenon::test {
namespace {

using namespace ops;
using Space = Placement::Space;

/// A running sum, which can overwrite its input.
struct Scan {
  static constexpr auto sig = signature({.name = "Scan",
                                         .inputs = {"x: f32[n]", "start?: f32[m]"},
                                         .outputs = {"y: f32[n] reuses x"}});

  void compute(const auto& x, const auto& start, auto& y) const {
    float total = 0;
    for (std::size_t i = 0; i < x.size(); ++i) y(i) = (total += x(i)) + (start ? (*start)(0) : 0);
  }
};

struct Planned {
  Graph graph;
  MemoryPlan plan = graph.analysis<MemoryPlan>();

  explicit Planned(const Graph& g) : graph(plan_memory(g)) {}
  Placement place(AnyValue value) const {
    return plan.placements[graph.entry_index(value.entry())];
  }
  int in_place(AnyValue value) const { return plan.in_place[graph.entry_index(value.entry())]; }
};

TEST_CASE("a chain alternates between two blocks, or needs one if it works in place") {
  const auto plan_chain = [](const Op& op, DType dtype) {
    Graph g;
    AnyValue x = g.input("x", {dtype, {64}});
    for (int i = 0; i < 3; ++i) x = g.value({g.add_node(op, {x})});
    g.output("y", g.add(ReduceSum{}, x));
    return Planned(g).plan;
  };
  const MemoryPlan copied = plan_chain(Copy{}, DType::f32);
  CHECK(copied.arena_bytes == 2 * 256);
  CHECK(copied.placements[0].space == Space::input);
  CHECK(copied.placements[1] == copied.placements[3]);
  CHECK(copied.placements[4].space == Space::output);
  CHECK(plan_chain(Neg{}, DType::f32).in_place == std::vector{-1, -1, 0, 0, -1});
  CHECK(plan_chain(Neg{}, DType::f32).arena_bytes == 256);
  CHECK(plan_chain(Neg{}, DType::i8).arena_bytes == 64);
  CHECK(plan_chain(Neg{}, DType::c128).arena_bytes == 1024);
}

TEST_CASE("a kernel overwrites the input that it names, but only as its last and only reader") {
  Graph g;
  const auto x = -g.input<float>("x", {3});
  const auto early = g.add(Scan{}, x);
  const auto doubled = g.add(Scan{}, early, early);
  const auto last = g.add(Scan{}, x, doubled);
  g.output("y", last);
  const Planned planned(g);
  CHECK(std::vector{planned.in_place(early), planned.in_place(doubled), planned.in_place(last)} ==
        std::vector{-1, -1, 0});
  check_close(run(g, {floats({3}, {-1, -2, -3})}), {floats({3}, {3, 5, 8})}, 0);
}

TEST_CASE("a view shares a live input, and an unread input holds nothing") {
  Graph g;
  const auto x = -g.input<float>("x", {2, 8});
  const auto view = g.add(Flatten{0}, x);
  g.output("sum", g.add(ReduceSum{}, view));
  const auto over = g.add(Exp{}, x);
  g.output("shape", g.add(ShapeOf{}, x));
  g.output("max", g.add(ReduceMax{}, over));
  const Planned planned(g);
  CHECK(planned.place(view) == planned.place(x));
  CHECK(planned.place(over) == planned.place(x));
}

TEST_CASE("tensors of unknown shape are counted, and get their memory in the run") {
  Graph g;
  const auto y = -g.input<float>("x", {"n"});
  g.output("y", g.add(ReduceSum{}, y));
  const Planned planned(g);
  CHECK(planned.plan.unplanned == 2);
  CHECK(planned.place(y).space == Space::unplanned);
  Context context(lower(cpu())(planned.graph));
  CHECK(context.run({floats({2}, {1, 2})})[0].to_vector<float>() == std::vector<float>{-3});
  CHECK(context.run({floats({3}, {1, 2, 4})})[0].to_vector<float>() == std::vector<float>{-7});
}

AnyValue in_group(AnyValue value, const std::string& group) {
  value.graph().annotate(value.entry().node, "group", group);
  return value;
}

const auto on_two_devices = [] { return place_devices("group", {{"left", 0}, {"right", 1}}); };

TEST_CASE("nodes follow their groups, with one copy for each value that crosses") {
  Graph g;
  const AnyValue x = g.input<float>("x", {16});
  const AnyValue k = g.input<float>("k", {16});
  const AnyValue a = in_group(g.add(Sin{}, x), "left");
  const AnyValue b = in_group(a * k, "right");
  const AnyValue c = g.add(Tanh{}, b + a);
  g.output("y", in_group(g.add(ReduceSum{}, c), "left"));

  const Graph placed = on_two_devices()(g);
  std::string devices;
  for (NodeId id = 0; id < placed.size(); ++id)
    devices += detail::concat(placed[id].name, placed[id].device, " ");
  CHECK(devices == "x0 k1 sin0 sin_0_copy1 mul1 add1 tanh1 tanh_0_copy0 reduce_sum0 ");

  const Graph planned = plan_memory(optimise(placed));
  CHECK(outline(planned) == "Sin Copy Mul+Add+Tanh Copy ReduceSum");
  CHECK(planned.analysis<MemoryPlan>().arena_bytes == 2 * 64);
  const Tensors inputs = random_inputs(g);
  check_close(Context(lower({cpu({1}), cpu({1, Isa::portable})})(planned)).run(inputs),
              run_reference(g, inputs));
  CHECK_ERROR(place_devices("group", {{"left", 0}})(g),
              "Mul \"mul\": group \"right\" has no device");
  CHECK_ERROR(
      lower({cpu(), cpu()})(plan_memory(place_devices("group", {{"left", 0}, {"right", 2}})(g))),
      "it is on device 2, but there are 2 back ends");
}

TEST_CASE("each node runs on its own device's kernels") {
  // The tuned and the portable kernels round a long sum differently.
  const Backend tuned = cpu({1});
  const Backend portable = cpu({1, Isa::portable});
  Graph g;
  const AnyValue x = g.input<float>("x", {64, 1000});
  g.output("left", in_group(g.add(ReduceSum{{1}}, x), "left"));
  g.output("right", in_group(g.add(ReduceSum{{1}}, x), "right"));
  const Tensors inputs = random_inputs(g);
  const Tensors split =
      Context((on_two_devices() | infer | plan_memory | lower({tuned, portable}))(g)).run(inputs);
  CHECK((split[0] == run(g, inputs, {tuned})[0]));
  CHECK((split[1] == run(g, inputs, {portable})[0]));
  CHECK((split[0] != split[1]));
}

TEST_CASE("a variable is copied anew after a write, and cannot be written from another device") {
  Graph g;
  const AnyValue v = in_group(g.variable("v", TensorType{DType::f32, {}}), "left");
  const AnyValue before = in_group(v + 10, "right");
  const NodeId write = g.add(Assign{}, v, v + 1);
  g.output("y", before + in_group(-v, "right"));
  check_close(run(on_two_devices()(g), {}), {floats({}, {9})}, 0);
  g.annotate(write, "group", "right");
  CHECK_ERROR(on_two_devices()(g), "Assign \"assign\" on device 1 cannot write to Variable \"v\"");
}

TEST_CASE("order_mutation states what each access to a variable waits for") {
  Graph g;
  const AnyValue x = g.input<float>("x", {});
  const AnyValue v = g.variable("v", floats({}, {0}));
  const NodeId first_write = g.add(Assign{}, v, x);
  const NodeId read = (-v).entry().node;
  const NodeId second_write = g.add(Assign{}, v, x);
  const NodeId third_write = g.add(Assign{}, v, v);
  const NodeId last_read = (-v).entry().node;
  const Graph ordered = order_mutation(order_mutation(g));
  CHECK(ordered[first_write].after.empty());
  CHECK(ordered[read].after == std::vector{first_write});
  CHECK(ordered[second_write].after == std::vector{read});
  CHECK(ordered[third_write].after == std::vector{second_write});
  CHECK(ordered[last_read].after == std::vector{third_write});

  Graph read_only;
  -read_only.variable("v", floats({}, {0}));
  CHECK(to_string(order_mutation(read_only)) == to_string(read_only));
}

}  // namespace
}  // namespace tenon::test
