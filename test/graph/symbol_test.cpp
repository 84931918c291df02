/// Building graphs by name, and taking them apart.

#include <tenon/graph/symbol.hpp>
#include <tenon/graph/traversal.hpp>
#include <tenon/ops/builtins.hpp>

#include "support/support.hpp"

namespace tenon::test {
namespace {

using namespace ops;
using Names = std::vector<std::string>;

struct Opaque {
  static constexpr auto sig =
      signature({.name = "Opaque", .inputs = {"x: any"}, .outputs = {"ys...: any"}});
  int count = 1;
  static constexpr auto attrs = fields(field("count", &Opaque::count));
  int output_count() const { return count; }
};

struct Accumulate {
  static constexpr auto sig = signature({.name = "Accumulate",
                                         .types = {"T: any"},
                                         .inputs = {"x: T[...]", "mutable total: T[...]"},
                                         .outputs = {"y: T[...]"}});
};

Names names_of(const Graph& g, const std::vector<NodeId>& ids) {
  Names names;
  for (const NodeId id : ids) names.push_back(g[id].name);
  return names;
}

Symbol perceptron(Graph& g) {
  const Symbol hidden = compose(g, g.op("FullyConnected", {{"units", "4"}}), "fc1",
                                {g.input("data", {})}, {}, {{"lr", "2"}});
  return compose(g, Dense{.units = 2, .has_bias = false}, "fc2",
                 {compose(g, Relu{}, "act", {hidden})});
}

TEST_CASE("composing makes the missing inputs, whose shapes inference then finds") {
  Graph g(builtins);
  const Symbol net = perceptron(g);
  CHECK(net.input_names() == Names{"data", "fc1_weight", "fc1_bias", "fc2_weight"});
  CHECK(net.output_names() == Names{"fc2_y"});
  CHECK(net.inputs()[1].node().annotations == Dictionary{{"lr", "2"}});

  const Graph typed = infer_from({.inputs = {{DType::f32, {8, 3, 5}}}})(net.extract());
  CHECK(typed.analysis<Inferred>().unknown == 0);
  CHECK(to_string(typed.type({typed.inputs()[1]})) == "f32[4,15]");
  CHECK(to_string(typed.type({typed.inputs()[3]})) == "f32[2,4]");
  CHECK_ERROR(infer_from({.inputs = std::vector<TensorType>(5)})(g), "has 4 inputs, but 5 types");
}

TEST_CASE("composing takes positions, then keywords, and ignores neither") {
  Graph g;
  const AnyValue a = g.input("a", {});
  const AnyValue b = g.input("b", {});
  CHECK(compose(g, Sub{}, "s", {}, {{"b", a}, {"a", b}}).children().input_names() ==
        Names{"b", "a"});
  CHECK(compose(g, Dense{}, "d", {a}, {{"bias", b}}).input_names() == Names{"a", "d_weight", "b"});
  CHECK_ERROR(compose(g, Sub{}, "s", {a, b, a}), "Sub \"s\": it takes 2 inputs, got 3");
  CHECK_ERROR(compose(g, Sub{}, "s", {a, b}, {{"c", a}}), "no input \"c\", only a, b");
  CHECK_ERROR(compose(g, Sub{}, "s", {a, b}, {{"b", a}}), "input \"b\" is given twice");
  CHECK_ERROR(compose(g, Concat{}, "c", {}, {{"parts", a}}), "takes no keywords");
  CHECK_ERROR(compose(g, Neg{}, "n", {group({a, b})}), "one value is needed here");
}

TEST_CASE("an operator annotates its inputs on composing, unless they are annotated already") {
  Graph g;
  const AnyValue variance = g.input("variance", {});
  g.annotate(variance.entry().node, "__init__", "mine");
  const Dictionary all =
      compose(g, BatchNorm{}, "bn", {}, {{"variance", variance}}).all_attributes();
  CHECK(all.at("bn_mean$__init__") == "zero");
  CHECK(all.at("variance$__init__") == "mine");
  CHECK(all.at("bn$axis") == "1");
  CHECK_FALSE(all.contains("bn_scale$__init__"));
}

TEST_CASE("written inputs become variables, and each access records a version") {
  Graph g;
  const Symbol first = compose(g, Accumulate{}, "acc", {g.input<float>("x", {3})});
  const AnyValue total = first.inputs(Symbol::Inputs::mutated).at(0);
  CHECK(first.input_names(Symbol::Inputs::read_only) == Names{"x"});
  CHECK(total.node().name == "acc_total");
  CHECK(first[0].node().inputs[1].version == 1);
  CHECK((-total).node().inputs[0].version == 1);
  CHECK(g.add(Accumulate{}, first[0], total).node().inputs[1].version == 2);
  CHECK(to_string(infer(g).type(total.entry())) == "f32[3]");
}

TEST_CASE("hidden outputs have entries, but builders and symbols do not hand them out") {
  Graph g;
  const Value<float> y = g.add(Dropout{}, g.input<float>("x", {2}));
  CHECK(Symbol(y).internals().output_names() == Names{"x", "dropout_y"});
  g.output("mask", g.value({y.entry().node, 1}));
  CHECK(run(g, {floats({2}, {0, 1})})[0] == Tensor::full(DType::boolean, {2}, 1));
}

TEST_CASE("a symbol shows its internals and children, and extracts only what it reaches") {
  Graph g(builtins);
  const Symbol net = perceptron(g);
  const Symbol inside = net.internals();
  CHECK(inside.output_names() ==
        Names{"data", "fc1_weight", "fc1_bias", "fc1_y", "act_y", "fc2_weight", "fc2_y"});
  CHECK(group({net, net}).children().output_names() == Names{"act_y", "fc2_weight"});
  CHECK_ERROR(inside[7], "has no value 7");

  const Symbol features = inside[4];
  CHECK(outline(features.extract()) == "Dense Relu");
  features.wait_for(g.add(Sin{}, g.input("other", {})));
  Graph extracted = features.extract();
  CHECK(outline(extracted) == "Dense Sin Relu");
  CHECK(Symbol(extracted).input_names().back() == "other");
}

TEST_CASE("substituting by name copies the network and leaves the original") {
  Graph g;
  const AnyValue x = g.input<float>("x", {2});
  const Symbol f = x * g.input<float>("k", {}) + 1;
  const Symbol twice = f.substitute({{"x", f}});
  const Symbol bound = twice.substitute({{"k", g.constant(floats({2, 1}, {2, 3}))}});
  CHECK(f.input_names() == Names{"x", "k"});
  check_close(run(bound.extract(), {floats({2}, {1, 2})}), {floats({2, 2}, {7, 11, 13, 22})}, 0);
  CHECK_ERROR(f.substitute({{"z", x}}), "no input or variable named \"z\"");

  Graph other;
  CHECK(splice(other, f.extract(), {{"x", other.input<float>("u", {5})}})[0].shape() == Shape{5});
}

TEST_CASE("setting attributes renames, parses anew or annotates") {
  Graph g;
  const Symbol before = g.add(Flatten{}, g.input<float>("x", {2, 3, 4}));
  const Symbol after = before.with_attributes({{"axis", "2"}, {"name", "rows"}, {"note", "n"}});
  CHECK(after[0].shape() == Shape{6, 4});
  CHECK(after.attributes() == Dictionary{{"_value_index", "0"},
                                         {"axis", "2"},
                                         {"name", "rows"},
                                         {"note", "n"},
                                         {"op_name", "Flatten"}});
  CHECK(before[0].shape() == Shape{2, 12});
  CHECK_ERROR(group({before, after}).attributes(), "one node is needed here");
}

TEST_CASE("post-order visits inputs, then control edges, once each, and notices a cycle") {
  Graph g;
  const AnyValue b = g.input("b", {});
  const AnyValue a = g.input("a", {});
  const NodeId late = g.add(Sin{}, b).entry().node;
  const NodeId head = (a * b + a).entry().node;
  CHECK(names_of(g, post_order(g, {head})) == Names{"a", "b", "mul", "add"});
  g.control_edge(late, head);
  CHECK(names_of(g, post_order(g, {head, late})) == Names{"a", "b", "mul", "sin", "add"});
  g.control_edge(head, late);
  CHECK_ERROR(post_order(g, {head}), "Add \"add\" is part of a cycle");

  const auto smaller = [](int n) { return n > 0 ? std::vector{n - 1} : std::vector<int>(); };
  CHECK(post_order<int>({300'000}, smaller, [](int n) { return n; }).size() == 300'001);
}

TEST_CASE("entries are numbered densely, and the numbering never goes stale") {
  Graph g;
  const auto parts = g.add(Split{.count = 3}, g.input<float>("x", {3}));
  CHECK(g.entry_count() == 4);
  const Entry last = (-parts[2]).entry();
  CHECK(std::vector{g.entry_index({0}), g.entry_index({1}), g.entry_index(last)} ==
        std::vector{0, 1, 4});
  CHECK(g.entry_count() == 5);
  CHECK_ERROR(g.value({1, 3}), "Split \"split\" has no output 3");
  CHECK_ERROR(g[3], "no node 3");
}

TEST_CASE("graph attributes are typed, and survive every pass, as annotations do") {
  Graph g;
  const auto y = g.add(Conv{}, g.input<float>("x", {1, 2, 3}), weights(g, {2, 2, 1}));
  g.annotate(y.entry().node, "owner", "me");
  g.output("y", g.add(Relu{}, y));
  g.attributes().set("labels", Names{"cat"});
  for (const NamedPass& pass : stock_passes()) {
    const Graph changed = run_passes(g, {"infer", pass.name()});
    CHECK(changed.attributes().get<Names>("labels") == Names{"cat"});
    CHECK(to_string(changed).find("{owner=\"me\"}") != std::string::npos);
  }
  CHECK_ERROR(g.attributes().get<int>("labels"), "has another type");
  CHECK(g.attributes().take<Names>("labels").size() == 1);
  CHECK_FALSE(g.attributes().contains("labels"));
  CHECK_ERROR(g.attributes().get<Names>("labels"), "no attribute \"labels\"");
}

TEST_CASE("inference starts from an output, or from annotations") {
  Graph g;
  const AnyValue a = g.input("a", {});
  const AnyValue b = g.input("b", {});
  const AnyValue c = g.add(Sum{}, a, b);
  Graph annotated = g;
  g.refine(c.entry(), {DType::i8, {2, 3}});
  CHECK(to_string(infer(g).type(b.entry())) == "i8[2,3]");

  annotated.annotate(a.entry().node, "__shape__", "(2, -1)");
  annotated.annotate(b.entry().node, "__shape__", "(-1, 0)");
  annotated.annotate(b.entry().node, "__dtype__", "f16");
  const auto pass = infer_from({.shape_key = "__shape__", .dtype_key = "__dtype__"});
  CHECK(to_string(pass(annotated).type(a.entry())) == "f16[2,0]");
  annotated.annotate(a.entry().node, "__dtype__", "f32");
  CHECK_ERROR(pass(annotated), "Sum \"sum\": terms must be f32, got f16");
}

TEST_CASE("a node can be added by name, with outputs that it cannot infer") {
  Graph g(operators<Opaque>);
  const AnyValue x = g.input("x", {DType::f16, {1, 8, 8, 3}, "NHWC"});
  const NodeId id = g.add_node(g.op("Opaque", {{"count", "2"}}), {x}, "custom",
                               {{.shape = {1, 4, 4, 3}}, {DType::i32, {7}}});
  CHECK(detail::join(g[id].outputs, " ") == "f16[1,4,4,3]NHWC i32[7]");
  CHECK_ERROR(g.add_node(Relu{}, {x}, "r", {{.shape = {2}}}), "Relu \"r\": output 0 would be both");
  CHECK_ERROR(g.add_node(Relu{}, {x}, "r", {{}, {}}), "it has 1 outputs, not 2");
}

TEST_CASE("names are unique across nested scopes, and a tensor is one node") {
  Graph g;
  const Tensor tensor = floats({1}, {1});
  const AnyValue x = g.constant(tensor);
  CHECK(g.constant(tensor).entry() == x.entry());
  CHECK(g.constant(tensor.reshaped({})).entry() != x.entry());
  const auto add = [&](const std::string& name = "") {
    return g[g.add_node(Add{}, {x, x}, name)].name;
  };
  Names names{add("add_1"), add(), add("add"), add("outer/add")};
  {
    const Graph::Scope outer(g, "outer");
    names.push_back(add());
    const Graph::Scope inner(g, "inner");
    names.push_back(add());
  }
  names.push_back(add());
  CHECK(names ==
        Names{"add_1", "add", "add_2", "outer/add", "outer/add_1", "outer/inner/add", "add_3"});
}

TEST_CASE("broadcasting can be made explicit, with a node only where one is needed") {
  const auto expansions = [](const Ints& a, const Ints& b, const Ints& common) {
    Graph g;
    const auto [left, right] = broadcast_together(g.input<float>("a", a), g.input<float>("b", b));
    CHECK(g.add(Sum{}, left, right).shape() == Shape(common));
    return g.size() - 3;
  };
  CHECK(expansions({2, 8}, {2, 1}, {2, 8}) == 1);
  CHECK(expansions({2, 16, 1, 8}, {2, 1, 8, 8}, {2, 16, 8, 8}) == 2);
  CHECK(expansions({8}, {2, 8}, {2, 8}) == 1);
  CHECK_ERROR(expansions({2, 8}, {3, 8}, {}), "do not broadcast");
}

TEST_CASE("printing shows control edges, sorted annotations, and notes on nodes and entries") {
  Graph g;
  const auto parts = g.add(Split{}, g.input<float>("x", {2}));
  const NodeId last = (-parts[1]).entry().node;
  g.control_edge(1, last);
  g.annotate(last, "z", "1");
  g.annotate(last, "a", "2");
  const PrintOptions notes{
      [](NodeId id) { return detail::concat("node ", id); },
      [&](Entry entry) { return detail::concat("entry ", g.entry_index(entry)); }};
  CHECK(to_string(g, notes).find(
            "  %split = Split(%x) : f32[1] entry 1, f32[1] entry 2 node 1\n"
            "  %neg = Neg(%split#1) : f32[1] entry 3 after %split {a=\"2\", z=\"1\"} node 2\n") !=
        std::string::npos);
}

struct Audit {
  using needs = Analyses<MemoryPlan>;
  int* runs;
  Graph operator()(Graph g) const {
    ++*runs;
    return g;
  }
};

TEST_CASE("users' passes run by name, and a missing prerequisite is refused before any runs") {
  int runs = 0;
  std::vector<NamedPass> table = stock_passes();
  table.emplace_back("audit", "Counts its runs", Audit{&runs});
  CHECK_ERROR(run_passes({}, {"infer", "plan_memory", "audit", "fuse", "audit"}, table),
              "pass audit needs plan_memory to run before it");
  CHECK(runs == 0);
  run_passes(plan_memory({}), {"audit"}, table);
  CHECK(runs == 1);
}

TEST_CASE("a symbol reaches the writes that it sees, and no later ones") {
  Graph g;
  const AnyValue x = g.input<float>("x", {});
  const AnyValue v = g.variable("v", floats({}, {0}));
  g.add(Assign{}, v, x);
  const Symbol y = g.add(Elu{}, v) + x;
  g.add(Assign{}, v, -x);
  CHECK(y.input_names(Symbol::Inputs::mutated) == Names{"v"});
  CHECK(outline(y.extract()) == "Assign Elu Add");
  CHECK(outline(Symbol(v).extract()) == "Assign Neg Assign");
  CHECK_ERROR(Symbol(y.children()[0]).with_attributes({{"alpha", "2"}}), "the order of effects");
}

TEST_CASE("stated outputs keep nodes apart, and splicing invents no layout") {
  Graph g;
  const AnyValue x = g.input("x", {DType::f32, {2, 3}, "NC"});
  for (const int size : {4, 6})
    g.output("y", g.value({g.add_node(Opaque{}, {x}, "", {{.shape = {size}}})}));
  g.output("z", g.add(Reshape{{3, 2}}, x));
  CHECK(outline(merge_duplicates(g)) == "Opaque Opaque Reshape");
  Graph other;
  const Symbol spliced = splice(other, g);
  CHECK(to_string(spliced[1].type()) + to_string(spliced[2].type()) == "f32[6]f32[3,2]");
}

}  // namespace
}  // namespace tenon::test
