#include <tenon/tenon.hpp>

#include "support/support.hpp"

namespace tenon::test {
namespace {

using namespace ops;

constexpr passes::Tile small{.above = 2000, .part = 1000};

/// The loops in a graph, as in "{{}{}}".
std::string loops(const Graph& g) {
  std::string text;
  for (const NodeId id : g.order()) {
    if (const auto* tiled = g[id].op.as<Tiled>()) text += "{" + loops(*tiled->body) + "}";
  }
  return text;
}

void check_tiled(const Graph& g, const std::string& expected, const passes::Tile& limits = small) {
  const Graph tiled = fuse(limits(simplify(fold(g))));
  INFO(to_string(tiled));
  CHECK(loops(tiled) == expected);
  check_equivalent(g, tiled);
}

/// [n, m], from two vectors.
AnyValue waves(Graph& g, std::int64_t n = 37, std::int64_t m = 41, DType dtype = DType::f32) {
  const AnyValue a = g.input("a", {dtype, {n, 1}});
  return g.add(Sin{}, a * g.input("b", {dtype, {m}}));
}

TEST_CASE("a large value is tiled inside every kind of reduction") {
  for (const Ints& axes : {Ints{0}, Ints{1}, Ints{0, 1}}) {
    for (const Op& op :
         std::vector<Op>{ReduceSum{axes}, ReduceMean{axes, false}, ReduceMax{axes}}) {
      Graph g;
      g.output("", g.value({g.add_node(op, {waves(g)})}));
      // The largest of several parts is not their sum.
      check_tiled(g, op.is<ReduceMax>() && axes.size() == 2 ? "" : "{}");
    }
  }
}

TEST_CASE("attention is tiled, forwards and backwards") {
  Graph g;
  const AnyValue q = g.input<float>("q", {29, 3});
  const AnyValue k = g.input<float>("k", {3, 29});
  const AnyValue scores = g.add(Softmax{}, g.add(MatMul{}, q, k));
  const AnyValue mixed = g.add(MatMul{}, scores, g.input<float>("v", {29, 3}));
  g.output("y", g.add(ReduceSum{}, mixed * mixed));
  check_tiled(g, "{}");
  check_tiled(merge_duplicates(fold(gradient()(g))), "{}");
}

TEST_CASE("a loop serves all results that do not wait for each other") {
  Graph g;
  g.output("y", g.add(ReduceSum{}, waves(g)));
  check_tiled(gradient()(g), "{}");

  Graph rooted;
  const AnyValue w = waves(rooted);
  rooted.output("y", rooted.add(Sqrt{}, rooted.add(ReduceSum{}, w * w)));
  check_tiled(gradient()(rooted), "{}{}");
}

TEST_CASE("a part that is too large is tiled again") {
  Graph g;
  const AnyValue plane = waves(g, 19, 20);
  const AnyValue cube = g.add(Cos{}, plane * g.input<float>("c", {21, 1, 1}));
  g.output("", g.add(ReduceMean{}, g.add(Transpose{{2, 0, 1}}, g.add(Unsqueeze{}, cube))));
  check_tiled(g, "{{}}", {.above = 1000, .part = 200});
}

TEST_CASE("what is needed whole, or is no larger than its neighbours, is left alone") {
  Graph shown;
  const AnyValue w = waves(shown);
  shown.output("", w);
  shown.output("", shown.add(ReduceSum{}, w));
  check_tiled(shown, "");

  Graph flat;
  flat.output("", flat.add(ReduceSum{}, flat.add(Sin{}, flat.input<float>("x", {37, 41}))));
  check_tiled(flat, "");

  Graph crossed;
  const AnyValue square = waves(crossed, 40, 40);
  crossed.output("", crossed.add(ReduceSum{}, square * crossed.add(Transpose{}, square)));
  check_equivalent(crossed, small(crossed));
}

TEST_CASE("a loop sees a variable as its nodes did") {
  Graph g;
  const AnyValue v = g.variable("v", Tensor::random(DType::f32, {37, 1}, 1));
  const AnyValue w = g.add(Sin{}, v * weights(g, {41}));
  g.add(Assign{}, v, v + 1);
  g.output("", g.add(ReduceSum{}, w * v));
  check_tiled(g, "{}");
}

TEST_CASE("the parts of a half-precision sum are added in single precision") {
  Graph g;
  const AnyValue rows = g.input<f16>("rows", {4096, 1});
  g.output("", g.add(ReduceSum{{0}}, rows * g.input<f16>("columns", {4})));
  const Graph tiled = passes::Tile{8, 8}(g);
  CHECK(loops(tiled) == "{}");
  check_close(
      run(tiled, {Tensor::full(DType::f16, {4096, 1}, 1), Tensor::full(DType::f16, {4}, 1)}),
      {Tensor::full(DType::f16, {1, 4}, 4096)}, 0);
}

TEST_CASE("compiling tiles what would not fit in memory") {
  Graph g;
  g.output("y", g.add(ReduceMean{}, waves(g, 300'000, 400'000)));
  CHECK(compile(gradient()(g)).arena_bytes() < 64 << 20);
}

}  // namespace
}  // namespace tenon::test
