#include <tenon/tenon.hpp>

#include "support/support.hpp"

namespace tenon::test {
namespace {

using namespace ops;

/// The graph of a pool, and of what `then` makes of its input and that input's gradient.
Graph after_routing(const MaxPool& pool, const std::function<AnyValue(AnyValue, AnyValue)>& then) {
  Graph g;
  const AnyValue x = g.input<float>("x", {2, 3, 6, 7});
  const AnyValue y = g.add(pool, x);
  g.output("y", y);
  g.output("", then(x, gradients({y}, {x}, {.heads = {g.input("head", y.type())}})[0]));
  return g;
}

std::string simplified(const Graph& g) {
  const Graph changed = simplify(g);
  check_equivalent(g, changed);
  return outline(changed);
}

const MaxPool overlapping{.kernel = {3, 3}, .strides = {2, 2}, .pads = {1, 1, 1, 1}};

TEST_CASE("a rectifier's slope is applied before the gradient of max pooling spreads") {
  Graph g;
  g.output("y", g.add(overlapping, g.add(Relu{}, g.input<float>("x", {2, 3, 6, 7}))));
  CHECK(
      simplified(gradient({.takes_heads = true})(g)).ends_with("MaxPool Formula MaxPoolGradient"));
}

TEST_CASE("a formula that is not linear in the routed gradient stays after it") {
  const auto with = [](const char* code) {
    return simplified(after_routing(overlapping, [&](AnyValue x, AnyValue routed) -> AnyValue {
      return x.graph().add<float>(Formula{code}, routed, x);
    }));
  };
  CHECK(with("t0 = less 0 x1; t1 = mul x0 t0; y = t1") == "MaxPool Formula MaxPoolGradient");
  CHECK(with("t0 = f32 0.5; t1 = mul x0 t0; t2 = less 0 x1; t3 = where t2 x0 t1; y = t3") ==
        "MaxPool Formula MaxPoolGradient");
  // The first would turn a zero into NaN where x is not finite.
  for (const char* code :
       {"t0 = mul x0 x1; y = t0", "t0 = add x0 x1; y = t0",
        "t0 = mul x0 x1; t1 = mul t0 x0; y = t1", "t0 = less x1 0; t1 = where t0 x0 1; y = t1",
        "t0 = less x1 x0; t1 = where t0 x0 0; y = t1"}) {
    CHECK(with(code) == "MaxPool MaxPoolGradient Formula");
  }
}

TEST_CASE("a sum over images skips the gradient of max pooling, unless that loses some") {
  const auto summed = [](const MaxPool& pool, const Ints& axes) {
    return simplified(after_routing(pool, [&](AnyValue x, AnyValue routed) -> AnyValue {
      return x.graph().add(ReduceSum{axes}, routed);
    }));
  };
  CHECK(summed(overlapping, {0, 2, -1}) == "MaxPool ReduceSum");
  CHECK(summed(overlapping, {0, 2}) == "MaxPool MaxPoolGradient ReduceSum");

  Graph g;
  const MaxPoolGradient into_padding{.kernel = {2}, .pads = {2, 0}};
  const AnyValue x = g.input<float>("x", {1, 1, 4});
  g.output("", g.add(ReduceSum{}, g.add(into_padding, x, g.input<float>("head", {1, 1, 5}))));
  CHECK(simplified(g) == "MaxPoolGradient ReduceSum");
}

}  // namespace
}  // namespace tenon::test
