#include <tenon/op/kernel.hpp>
#include <tenon/ops/builtins.hpp>

#include "support/support.hpp"

namespace tenon::test {
namespace {

using namespace ops;

const Permutation p{0, 2, 3, 1};
const Permutation q{0, 3, 1, 2};
const Permutation s{0, 1, 3, 2};

/// Adds to each element its position in its block of channels, so it must really get blocks.
struct BlockRamp {
  static constexpr auto sig =
      signature({.name = "BlockRamp", .inputs = {"x: f32[..., 4]"}, .outputs = {"y: f32[..., 4]"}});

  PortLayouts layouts(const Ports& ports, std::span<const Layout> /*previous*/) const {
    require(ports.input_type(0).layout.contains('C'), "it needs channels");
    return {{"NCHW4c"}, {"NCHW4c"}};
  }
  void compute(const auto& x, auto& y) const {
    for (std::size_t i = 0; i < x.size(); ++i) y.flat(i) = x.flat(i) + static_cast<float>(i % 4);
  }
};

/// Reverses its last axis, and can be told that this has moved.
struct Mirror {
  static constexpr auto sig =
      signature({.name = "Mirror", .inputs = {"x: f32[...]"}, .outputs = {"y: f32[...]"}});
  int axis = 3;
  static constexpr auto attrs = fields(field("axis", &Mirror::axis));

  std::optional<Relayout> relayout(const Ports& /*ports*/, const Permutation& offered) const {
    if (offered.is_identity()) return std::nullopt;
    return Relayout{Mirror{offered.inverse()[axis]}, {offered}, {offered}};
  }
  AnyValue compose(AnyValue x) const {
    return x.graph().add(Slice{{-1}, {INT64_MIN}, {axis}, {-1}}, x);
  }
};

Tensor counting(const Ints& shape) {
  Tensor tensor(DType::f32, shape);
  std::iota(tensor.values<float>().begin(), tensor.values<float>().end(), 0.0F);
  return tensor;
}

Tensor reordered(const Tensor& tensor, const Layout& from, const Layout& to) {
  Graph g;
  g.output("y", g.reorder(g.input("x", {tensor.dtype(), tensor.shape(), from}), to));
  return run(g, {tensor})[0];
}

AnyValue conv(AnyValue x) {
  return x.graph().add(Conv{}, x, weights(x.graph(), {4, x.shape()[1].size(), 2, 2}));
}

TEST_CASE("a layout is parsed strictly") {
  for (const char* text :
       {"", "NCHWc", "NCHW0c", "N16CHW", "NCHH", "NHW16c", "NC_W", "NCHW16", "C4c2c", "C-4c"}) {
    CHECK_ERROR(Layout(text), "layout");
  }
  CHECK_FALSE(Layout().defined());
}

TEST_CASE("a layout answers for its axes and blocks") {
  const Layout blocked = "NCHW16c";
  CHECK(blocked.rank() == 5);
  CHECK(std::vector{blocked.find('c'), blocked.find('C'), blocked.find('w')} ==
        std::vector{4, 1, -1});
  CHECK(std::vector{blocked.block('C'), blocked.block('c'), blocked.block('H')} ==
        std::vector<std::int64_t>{16, 16, 0});
  CHECK(blocked[4] == Layout::Axis{'C', 16});
  CHECK(to_string(blocked.reversed()) == "16cWHCN");
  CHECK(blocked.slice(1, 3) == "CH");
  CHECK_FALSE(blocked.slice(1, 1).defined());
  CHECK(Layout("NCHW").split('C', 4, 16) == blocked);
  CHECK_ERROR(blocked.split('C', 0, 2), "each letter once");
  CHECK(Layout("NC") + Layout("HW") == "NCHW");
  CHECK(blocked.is_convertible_to("NHWC"));
  CHECK_FALSE(blocked.is_convertible_to("NCW"));
  CHECK_FALSE(Layout().is_convertible_to({}));
}

TEST_CASE("the algebra of permutations") {
  CHECK(p.inverse() == q);
  CHECK(p.then(q).is_identity());
  CHECK(p.then(p) == q);
  CHECK(p.then(s) == Permutation{0, 2, 1, 3});
  CHECK(s.then(p) == Permutation{0, 3, 2, 1});
  CHECK(Permutation().then(s) == s.then({}));
  CHECK(Permutation().inverse().is_identity());
  CHECK_ERROR(p.then({1, 0}), "does not suit rank 4");

  CHECK(p(Layout("NCHW")) == "NHWC");
  CHECK(q(Layout("NHWC")) == "NCHW");
  CHECK(s(Layout("NCHW")) == "NCWH");
  CHECK(Permutation()(Layout("NCHW")) == "NCHW");
  CHECK(Permutation::between("NCHW", "NHWC") == p);
}

TEST_CASE("reorders move the elements, through blocks too") {
  const Tensor x = counting({1, 4, 1, 2});
  CHECK(reordered(x, "NCHW", "NHWC") == floats({1, 1, 2, 4}, {0, 2, 4, 6, 1, 3, 5, 7}));
  CHECK(reordered(x, "NCHW", "NCHW2c") == floats({1, 2, 1, 2, 2}, {0, 2, 1, 3, 4, 6, 5, 7}));
  CHECK(reordered(x, "NCHW", "NC") == counting({1, 8}));
  CHECK(reordered(counting({2, 2}), "NC", "CN") == floats({2, 2}, {0, 2, 1, 3}));
  CHECK(reordered(counting({1, 2, 2}), "NCT", "NTC") == floats({1, 2, 2}, {0, 2, 1, 3}));

  const Tensor large = counting({2, 32, 4, 3});
  const Tensor blocked = reordered(large, "NCHW", "NCHW16c");
  CHECK(reordered(reordered(blocked, "NCHW16c", "N8cHWC2h"), "N8cHWC2h", "NCHW") == large);
  CHECK_ERROR(reordered(x, "NCHW", "NCHW16c"), "size 4 does not form blocks of 16");
  CHECK_ERROR(reordered(x, "NCHW", "NCDW"), "cannot be reordered to NCDW");
  CHECK_ERROR(reordered(x, "NCHW", {}), "undefined layout");
}

TEST_CASE("the builder reorders to what an operator asks for, once for all readers") {
  Graph g;
  const AnyValue x = g.input("x", {DType::f32, {1, 1, 2, 8}, "NHWC"});
  const std::vector<AnyValue> inputs{x};
  const AnyValue a = g.value({g.add_node(BlockRamp{}, inputs)});
  const AnyValue sum = a + g.add(BlockRamp{}, x) * 0;
  g.output("y", g.reorder(sum, "NHWC") - x);
  CHECK(inputs[0].entry() == x.entry());
  CHECK(g[a.node().inputs[0].node].name == "x_NCHW4c");
  CHECK(outline(g) == "Reorder BlockRamp BlockRamp Mul Add Reorder Sub");
  CHECK(run(g, {counting({1, 1, 2, 8})})[0] ==
        floats({1, 1, 2, 8}, {0, 1, 2, 3, 0, 1, 2, 3, 0, 1, 2, 3, 0, 1, 2, 3}));
  CHECK_ERROR(g.add(BlockRamp{}, g.input("z", {DType::f32, {4}, "W"})),
              "BlockRamp \"block_ramp_2\": it needs channels");

  g.reorder_automatically(false);
  CHECK_ERROR(g.add(BlockRamp{}, x), "x must have shape [..., 4]");
}

TEST_CASE("a back end's table chooses the layouts, and with them the form of an operator") {
  const auto network = [](Graph g) {
    const AnyValue x = g.input("x", {DType::f32, {2, 3, 2, 2}, "NCHW"});
    const AnyValue w = g.reorder(g.constant(counting({4, 3, 2, 2})), "OIHW");
    const AnyValue features = g.add(Relu{}, g.add(Conv{}, x, w));
    const AnyValue dense = g.reorder(g.constant(counting({5, 4})), "NC");
    g.output("y", g.add(MatMul{}, features, dense));
    return g;
  };
  constexpr auto dense = with<MatMul>(AcceptedLayouts{{"NC", "CN"}, "NC"});
  const Graph first = network(Graph(dense | with<Conv>(AcceptedLayouts{{"NHWC|NCHW"}})));
  const Graph last = network(Graph(dense | with<Conv>(AcceptedLayouts{{"NHWC"}})));
  CHECK(outline(first) == "Conv Relu Reorder Reorder MatMul");
  CHECK(outline(last) == "Reorder Reorder Conv Relu Reorder Reorder MatMul");
  CHECK(to_string(last).find("channels=last) : f32[2,1,1,4]NHWC") != std::string::npos);
  CHECK(to_string(last.type(last.outputs()[0].entry)) == "f32[2,5]NC");
  check_equivalent(first, last);
  CHECK_ERROR(network(Graph(with<Conv>(AcceptedLayouts{{"CHWN"}}))), "cannot run in layout CHWN");
}

TEST_CASE("correct_layout keeps the function when inputs arrive in other layouts") {
  Graph g;
  const AnyValue x = g.add(Relu{}, g.input<float>("x", {2, 8, 3, 3}));
  const AnyValue other = g.input<float>("other", {2, 8, 3, 3});
  g.output("conv", conv(x));
  g.output("flat", g.add(Flatten{}, x + other));
  g.output("per channel", x * weights(g, {8, 1, 1}));
  const Graph labelled = correct_layout({{"x", "NCHW"}})(g);
  CHECK(outline(labelled) == outline(g));
  CHECK(labelled.type(other.entry()).layout == "NCHW");

  const Tensors inputs = random_inputs(g);
  for (const Layout layout : {"NHWC", "NCHW4c"}) {
    const Graph moved = correct_layout({{"x", layout}})(labelled);
    CHECK(outline(moved) == "Relu Reorder Conv Reorder Add Reorder Flatten Mul");
    check_close(run(moved, {reordered(inputs[0], "NCHW", layout), inputs[1]}), run(g, inputs));
  }
  CHECK_ERROR(correct_layout({{"z", "NC"}})(g), "no input named \"z\"");
}

TEST_CASE("the optimiser cancels the reorders that the builder made") {
  Graph g;
  const AnyValue x = g.input("x", {DType::f32, {1, 5, 5, 3}, "NHWC"});
  g.output("y", g.reorder(g.add(Conv{}, x, weights(g, {4, 3, 2, 2})), "NHWC"));
  CHECK(outline(g) == "Reorder Conv Reorder");
  CHECK(outline(optimise(g)) == "Conv");
  check_equivalent(g, optimise(g));
}

TEST_CASE(
    "the optimiser transposes data and weights in, and the result out before an opaque node") {
  Graph g;
  AnyValue x = conv(g.add(Relu{}, conv(g.input<float>("x", {1, 3, 5, 6}))));
  const AnyValue channel = g.add(Exp{}, weights(g, {4}));
  x = g.add(AveragePool{{2, 2}}, g.add(BatchNorm{}, x, channel, channel, channel, channel));
  g.output("y", g.add(Flatten{}, g.add<double>(Cast{}, g.add(Mirror{}, x))));
  const std::string before = to_string(g);
  const Graph changed = optimise_layout(g);
  CHECK(outline(changed) ==
        "Transpose Transpose Conv Relu Transpose Conv Exp BatchNorm AveragePool Mirror Cast "
        "Transpose Flatten");
  CHECK(to_string(changed).find("%exp, axis=3)") != std::string::npos);
  CHECK(to_string(changed).find("Mirror(%average_pool, axis=2)") != std::string::npos);
  CHECK(to_string(g) == before);
  check_equivalent(g, changed);
}

TEST_CASE("a pending transpose composes in the right order, and no axes means reversal") {
  for (const auto& [perm, expected] :
       {std::pair{s.axes(4), Ints{0, 3, 2, 1}}, {Ints{}, Ints{2, 1, 3, 0}}}) {
    Graph g;
    g.output("y", g.add(Transpose{perm}, conv(g.input<float>("x", {2, 3, 5, 6}))));
    const Graph changed = optimise_layout(g);
    CHECK(changed[changed.size() - 1].op == Op(Transpose{expected}));
    check_equivalent(g, changed);
  }
}

TEST_CASE("a formula factors out one pending transpose, and brings every other operand to it") {
  const auto transposes_for = [](const Permutation& second) {
    Graph g;
    const AnyValue a = conv(g.input<float>("a", {4, 4, 5, 5}));
    g.output("y", a - g.add(Transpose{second.axes(4)}, g.input<float>("b", {4, 4, 4, 4})));
    const Graph changed = optimise_layout(g);
    check_equivalent(g, changed);
    const auto readers = changed.readers({changed.inputs()[1]});
    const auto* transpose = changed[readers.at(0).node].op.as<Transpose>();
    return transpose != nullptr ? Permutation(transpose->perm) : Permutation();
  };
  CHECK(transposes_for(q).is_identity());
  CHECK(transposes_for(s) == Permutation{0, 3, 2, 1});
  CHECK(transposes_for({}) == p);
}

TEST_CASE("layout optimisation is an option of one compilation") {
  Graph g;
  g.output("y", conv(conv(g.input<float>("x", {1, 3, 5, 6}))));
  const Tensors inputs = random_inputs(g);
  const auto first_step = [&](bool enabled) {
    Context context(compile(g, {.optimise_layout = enabled}));
    check_close(context.run(inputs), run_reference(g, inputs));
    return context.profile(inputs).at(0).step;
  };
  CHECK(first_step(false).starts_with("Conv"));
  CHECK(first_step(true).starts_with("Transpose"));
}

TEST_CASE("weights without a layout have the one that their node was written for") {
  Graph g(with<Conv>(AcceptedLayouts{{"NHWC"}}));
  const AnyValue x = g.input("x", {DType::f32, {1, 3, 3, 3}, "NCHW"});
  g.output("y", g.reorder(g.add(Conv{}, x, g.constant(counting({2, 3, 3, 3}))), "NCHW"));
  check_close(run(g, {counting({1, 3, 3, 3})}), {floats({1, 2, 1, 1}, {6201, 15678})}, 0);
}

TEST_CASE("inputs that must agree in shape are brought to one layout") {
  Graph g;
  const AnyValue a = g.input("a", {DType::f32, {2, 2}, "NC"});
  const AnyValue b = g.reorder(a, "CN");
  g.output("sum", g.add(Sum{}, a, b));
  g.output("joined", g.add(Concat{}, a, b));
  check_close(run(g, {counting({2, 2})}),
              {floats({2, 2}, {0, 2, 4, 6}), floats({4, 2}, {0, 1, 2, 3, 0, 1, 2, 3})}, 0);
}

}  // namespace
}  // namespace tenon::test
