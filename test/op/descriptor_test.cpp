#include <tenon/op/kernel.hpp>
#include <tenon/ops/builtins.hpp>

#include "costs.hpp"
#include "support/support.hpp"

namespace tenon::test {
namespace {

struct Shrink {
  static constexpr auto sig = signature(
      {.name = "Shrink", .types = {"T: {f32, f64}"}, .inputs = {"x: T"}, .outputs = {"y: T"}});
  enum class Side : std::uint8_t { both, above };
  float margin = 0.5F;
  Side side = Side::both;
  Ints unused{};
  static constexpr auto attrs = fields(field("margin", &Shrink::margin, {.min = 0, .max = 9}),
                                       field("side", &Shrink::side, {.choices = "both|above"}),
                                       field("unused", &Shrink::unused, {.min = 1}));

  template <class T>
  T operator()(T x) const {
    const T below = side == Side::both ? math::where(x < -T(margin), x + T(margin), 0) : T(0);
    return math::where(x > T(margin), x - T(margin), below);
  }
};

struct Phasor {
  static constexpr auto sig = signature({.name = "Phasor",
                                         .types = {"R: {f32, f64}", "C: {c64, c128} = c64"},
                                         .inputs = {"angle: R"},
                                         .outputs = {"z: C"}});
  template <class T>
  auto operator()(T angle) const {
    return math::exp(math::complex(T(0), angle));
  }
};

/// Named dimensions, two type variables, an optional input and two outputs.
struct Project {
  static constexpr auto sig =
      signature({.name = "Project",
                 .types = {"T: {f32, f64}", "I: {i32, i64} = i64"},
                 .inputs = {"points: T[n, 3]", "axis: T[3]", "shift?: T[n]"},
                 .outputs = {"heights: T[n]", "highest: I[]"}});

  void compute(const auto& points, const auto& axis, const auto& shift, auto& heights,
               auto& highest) const {
    for (std::size_t i = 0; i < heights.size(); ++i) {
      heights(i) = shift ? (*shift)(i) : 0;
      for (std::size_t k = 0; k < 3; ++k) heights(i) += points(i, k) * axis(k);
    }
    highest() = std::max_element(heights.begin(), heights.end()) - heights.begin();
  }
};

struct Total {
  static constexpr auto sig =
      signature({.name = "Total", .inputs = {"terms...: f32[...]"}, .outputs = {"sum: f32[...]"}});
};

constexpr auto total_kernel = cpu_kernel<Total>([](const Total&, const auto& terms, auto& sum) {
  sum.fill(0);
  for (const auto& term : terms) sum += term;
});

struct SumAndGap {
  static constexpr auto sig = signature({.name = "SumAndGap",
                                         .types = {"T: floats"},
                                         .inputs = {"a: T", "b: T"},
                                         .outputs = {"sum: T", "gap: T"}});
  auto compose(AnyValue a, AnyValue b) const {
    return std::tuple{a + b, a.graph().add(ops::Abs{}, a - b)};
  }
};

constexpr auto mine = operators<Shrink, Total> | ops::activation | with<Shrink>(Cost{7}) | costs |
                      with<Shrink>(Cost{3}, priority<5>) | total_kernel;

TEST_CASE("a signature is parsed at compile time") {
  constexpr const ParsedSignature& sig = Project::sig;
  static_assert(sig.inputs.size() == 3 && sig.required_inputs() == 2);
  static_assert(sig.types[0].allowed.members() ==
                decltype(sig.types[0].allowed.members()){DType::f32, DType::f64});
  static_assert(sig.free_types().size() == 1 && sig.types[1].fallback == DType::i64);
  CHECK(to_string(sig) ==
        "Project(points: T[n, 3], axis: T[3], shift?: T[n]) -> heights: T[n], highest: I[]");
}

TEST_CASE("the registry finds operators and properties by type and by name") {
  static_assert(mine.contains<Shrink>() && mine.contains("Relu") && !mine.contains<ops::Conv>());
  static_assert(mine.property<Shrink, Cost>()->cycles == 7);
  static_assert(!mine.property<Total, Cost>());

  const Registry registry = mine | ops::activation;
  CHECK(registry.at("Shrink").is<Shrink>());
  CHECK_FALSE(registry.find("Conv"));
  CHECK_ERROR(registry.at("Conv"), "no operator \"Conv\"");
  CHECK(registry.all().size() == Registry(ops::activation).all().size() + 2);
  CHECK(registry.property<Cost>(Shrink{})->cycles == 7);
  CHECK(registry.property<Cost>(Total{}) == nullptr);
  CHECK(Registry(builtins).property<Cost>(ops::Relu{}) == nullptr);
}

TEST_CASE("attributes are typed and bounded at run time too") {
  const Op op = Op(Shrink{}).with("margin", std::int64_t{2}).with("side", "above");
  CHECK(op.as<Shrink>()->margin == 2);
  CHECK(op == Op(Shrink{2, Shrink::Side::above}));
  CHECK(Op(Shrink{0.0F}) != Op(Shrink{-0.0F}));
  CHECK_ERROR(Op(Shrink{.margin = -1}), "Shrink: attribute margin must be from 0 to 9, got -1");
  CHECK_ERROR(Op(Shrink{.margin = std::nanf("")}), "must be from 0 to 9");
  CHECK_ERROR(op.with("unused", std::vector<std::int64_t>{1, 0}), "must be at least 1, got [1,0]");
  CHECK_ERROR(op.with("side", "below"), "\"below\" is not one of both, above");
  CHECK_ERROR(op.with("margin", "wide"), "attribute margin: expected a number");
  CHECK_ERROR(op.with("size", 1.0), "Shrink has no attribute \"size\"");
}

TEST_CASE("a formula runs with attributes given as values or as template arguments") {
  Graph g;
  const Value<float> x = g.input<float>("x", {4});
  g.output("a", g.add(Shrink{.margin = 1}, x));
  g.output("b", g.add<Shrink{.side = Shrink::Side::above, .unused = {1, 2}}>(x));
  check_close(run(g, {floats({4}, {-3, -0.25F, 0.75F, 2})}),
              {floats({4}, {-2, 0, 0, 1}), floats({4}, {0, 0, 0.25F, 1.5F})}, 0);
}

TEST_CASE("the caller chooses an output type that no input fixes") {
  Graph g;
  const Value<double> angle = g.input<double>("angle", {2});
  const Value<c64> narrow = g.add(Phasor{}, angle);
  const Value<c128> wide = g.add<c128>(Phasor{}, angle);
  g.output("narrow", narrow);
  g.output("wide", wide * wide / (wide + 2));
  const c128 z = std::polar(1.0, 2.0);
  const Tensors outputs = run(g, {Tensor::of<double>({2}, {0, 2})});
  check_close({outputs[0]}, {Tensor::of<c64>({2}, {1, c64(z)})}, 1e-7);
  check_close({outputs[1]}, {Tensor::of<c128>({2}, {1.0 / 3, z * z / (z + 2.0)})}, 1e-14);
  CHECK_ERROR(g.add_node(ops::Cast{}, {angle}), "its output type must be chosen");
}

TEST_CASE_TEMPLATE("a kernel is dispatched on each combination of types", T, float, double) {
  Graph g;
  const auto points = g.input<T>("points", {2, 3});
  const auto axis = g.constant<T>(Tensor::of<T>({3}, {1, 0, 2}));
  const auto [heights, highest] = g.add(Project{}, points, axis);
  const auto [shifted, narrow] =
      g.add<std::int32_t>(Project{}, points, axis, g.constant<T>(Tensor::of<T>({2}, {10, 0})));
  static_assert(std::is_same_v<decltype(narrow), const Value<std::int32_t>>);
  for (const AnyValue& value : std::vector<AnyValue>{heights, highest, shifted, narrow})
    g.output("", value);
  check_close(run(g, {Tensor::of<T>({2, 3}, {1, 2, 3, 4, 5, 6})}),
              {Tensor::of<T>({2}, {7, 16}), Tensor::scalar<std::int64_t>(1),
               Tensor::of<T>({2}, {17, 16}), Tensor::scalar<std::int32_t>(0)},
              0);
}

TEST_CASE("named dimensions are the shape rule, in both directions") {
  Graph g;
  const auto points = g.input<float>("points", Shape::unknown());
  const auto axis = g.input<float>("axis", Shape::unknown());
  const auto [heights, highest] =
      g.add(Project{}, points, axis, g.input<float>("shift", {"count"}));
  CHECK(heights.shape() == Shape{"count"});
  const Graph inferred = infer(g);
  CHECK(inferred.type(points.entry()).shape == Shape{"count", 3});
  CHECK(inferred.type(axis.entry()).shape == Shape{3});
  CHECK_ERROR(g.add(Project{}, g.input<float>("p", {5, 3}), axis, g.input<float>("s", {4})),
              "shift must have shape [n] with n = 5, got [4]");
}

TEST_CASE("a kernel can be attached from outside the descriptor") {
  const auto build = [](Graph g) {
    const auto x = g.input<float>("x", {2});
    g.output("sum", g.add(Total{}, x, std::vector{x * 2, x * 4}));
    return g;
  };
  check_close(run(build(Graph(mine)), {floats({2}, {1, 2})}), {floats({2}, {7, 14})}, 0);
  CHECK_ERROR(compile(build(Graph())), "Total \"total\": its operator has no body");
}

TEST_CASE("an attached kernel outranks a formula, so it is not fused away") {
  Graph g(cpu_kernel<ops::Relu>([](const ops::Relu&, const auto&, auto& y) { y(0) = {}; }));
  g.output("y", g.add(ops::Relu{}, g.input<float>("x", {1})) + 1);
  check_close(run(g, {floats({1}, {5})}), {floats({1}, {1})}, 0);
}

TEST_CASE("a composition gets its shapes and its speed from its parts") {
  Graph g;
  const auto a = g.input<float>("a", {2, 1});
  const auto [sum, gap] = g.add(SumAndGap{}, a, g.input<float>("b", {2}));
  CHECK(gap.shape() == Shape{2, 2});
  g.output("y", sum * gap);
  CHECK(outline(optimise(g)) == "Add+Sub+Abs+Mul");
  check_close(run(g, {floats({2, 1}, {1, 2}), floats({2}, {3, 0})}), {floats({2, 2}, {8, 1, 5, 4})},
              0);
  check_equivalent(g, g);
}

}  // namespace
}  // namespace tenon::test
