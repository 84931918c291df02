/// usage: release_0_1 FOLDER
///
/// A program written against release 0.1, with files that it saved. Every later release must build
/// and pass it as it stands: add another program instead of editing this one or its files.

#include <fstream>
#include <iostream>
#include <set>
#include <sstream>

#include <tenon/core/xtensor.hpp>
#include <tenon/kit/check.hpp>
#include <tenon/op/kernel.hpp>
#include <tenon/tenon.hpp>

static_assert(TENON_VERSION_MAJOR > 0 || TENON_VERSION_MINOR >= 1);

namespace {

namespace ops = tenon::ops;
using tenon::AnyValue;
using tenon::DType;
using tenon::field;
using tenon::fields;
using tenon::Graph;
using tenon::require;
using tenon::signature;
using tenon::Tensor;
using Tensors = std::vector<Tensor>;

/// A formula, whose attributes have the names of hooks.
struct Squash {
  static constexpr auto sig = signature(
      {.name = "Squash", .types = {"T: {f32, f64}"}, .inputs = {"x: T"}, .outputs = {"y: T"}});
  float lower = 0;
  float reach = 1;
  static constexpr auto attrs =
      fields(field("lower", &Squash::lower), field("reach", &Squash::reach, {.min = 0}));

  template <class T>
  TENON_FN T operator()(T x) const {
    return T(lower) + T(reach) * tenon::math::tanh(x);
  }
};

struct Outer {
  static constexpr auto sig = signature({.name = "Outer",
                                         .types = {"T: {f32, f64}"},
                                         .inputs = {"a: T[n]", "b: T[m]"},
                                         .outputs = {"y: T[n, m]"}});
  auto element(const auto& at, const auto& a, const auto& b) const { return a(at[0]) * b(at[1]); }
};

struct Square {
  static constexpr auto sig = signature(
      {.name = "Square", .types = {"T: floats"}, .inputs = {"x: T"}, .outputs = {"y: T"}});
  AnyValue compose(AnyValue x) const { return x * x; }
};

/// A kernel, with a hook that is a template.
struct Triple {
  static constexpr auto sig = signature({.name = "Triple",
                                         .types = {"T: {f32, f64}"},
                                         .inputs = {"x: T[n]"},
                                         .outputs = {"y: T[n]"}});
  void compute(const auto& x, auto& y) const { xt::noalias(y) = 3 * x; }
  std::vector<AnyValue> gradient(const auto& node) const { return {node.gradient() * 3}; }
};

struct Cost {
  int cycles;
};

constexpr auto my_ops = tenon::builtins | tenon::operators<Squash, Outer, Square, Triple> |
                        tenon::with<Squash>(Cost{7}) |
                        tenon::with<Squash>(tenon::OnnxName{"com.example"});

Tensor floats(const tenon::Ints& shape, const std::vector<float>& values) {
  return Tensor::of(shape, values);
}

void expect(const Tensor& actual, const std::vector<double>& expected) {
  const auto is_near = [](double a, double b) { return std::abs(a - b) < 1e-4; };
  require(std::ranges::equal(actual.to_vector<double>(), expected, is_near), "a result of ",
          actual.type(), " is wrong");
}

/// Constants, a variable, subgraphs, a deferred attribute, chosen types and a user's operator.
void check_saved_graph(const std::filesystem::path& folder) {
  const Graph g = tenon::load_graph(folder / "graph_1.json", my_ops);
  require(g.attributes().get<std::string>("author") == "Zoë", "an attribute is lost");
  const Tensors inputs{floats({1, 1, 4}, {1, -2, 3, 4}), Tensor::scalar(true)};
  tenon::Context context(tenon::Model(g).program(inputs));
  for (const double runs : {1, 2}) {
    const Tensors outputs = context.run(inputs);
    expect(outputs.at(0), {0, 4.5, 11.5});
    expect(outputs.at(1), {0, -36, -92});
    expect(outputs.at(2), {-1, -1 + 2 * std::tanh(4.5), 1});
    expect(outputs.at(3), {runs});
    require(outputs[1].dtype() == DType::i32, "a type is lost");
  }
}

/// Saved graphs name operators, ports and attributes, and leave out nothing that has a default.
void check_operator_names(const std::filesystem::path& folder) {
  std::ifstream file(folder / "operators_1.txt");
  int count = 0;
  for (std::string line; std::getline(file, line); ++count) {
    std::istringstream words(line);
    std::string name;
    std::getline(words, name, '\t');
    const tenon::Op op = tenon::Registry(tenon::builtins).at(name);
    std::set<std::string> facts;
    for (int i = 0; i < op.sig().inputs.size(); ++i) {
      facts.insert(std::to_string(i) + ":" + op.input_name(i));
    }
    for (const std::string_view key : op.attribute_names()) {
      facts.insert(std::string(key) + "=" + tenon::to_string(op.attribute(key)));
    }
    for (std::string fact; std::getline(words, fact, '\t');) {
      require(facts.contains(fact), name, " no longer has ", fact);
    }
  }
  require(count > 100, "the list of operators is missing");
}

void check_own_operators() {
  Graph g(my_ops);
  const tenon::Value<float> x = g.input<float>("x", {"n"});
  const tenon::Value<float> tripled = g.add(Triple{}, x);
  g.output("y", g.add(Outer{}, tripled, g.add(Square{}, x)));
  g.output("z", g.add<Squash{.lower = 1, .reach = 2}>(x - x));
  const Tensors outputs =
      tenon::Model(g, {.backend = tenon::cpu({.threads = 2})}, 4).run({floats({2}, {1, 2})});
  expect(outputs[0], {3, 12, 6, 24});
  expect(outputs[1], {1, 1});
  require(g.registry().property<Cost>(g.op("Squash", {{"reach", "3"}}))->cycles == 7, "no cost");
  require(tenon::check_operator(Triple{}).ok(), "Triple breaks a law");
}

void check_passes() {
  using tenon::Pattern;
  const tenon::Rule twice{.name = "negate-twice",
                          .pattern = Pattern::of<ops::Neg>(Pattern::of<ops::Neg>("x")),
                          .replace = [](const tenon::Match& m) { return m["x"]; }};
  Graph g;
  g.output("y", -(-g.add(ops::Relu{}, g.input<float>("x", {2}))));
  int nodes = 0;
  const auto count = [&](Graph graph) {
    nodes = graph.size();
    return graph;
  };
  const auto pipeline = tenon::infer | tenon::rewrite({twice}) | count | tenon::fold | tenon::fuse |
                        tenon::plan_memory | tenon::lower(tenon::cpu());
  std::array<float, 2> in{-1, 2};
  std::array<float, 2> out{};
  const Tensor x = Tensor::borrow(std::span(in), {2});
  const Tensor y = Tensor::borrow(std::span(out), {2});
  tenon::Context(pipeline(g)).run({&x, 1}, {&y, 1});
  require(nodes == 2 && out == std::array<float, 2>{0, 2}, "the pipeline is wrong");
}

void check_training(const std::filesystem::path& folder) {
  Graph g;
  const AnyValue miss = g.variable("w", Tensor::scalar(0.0F)) - g.input<float>("target", {});
  g.output("loss", miss * miss);
  expect(tenon::Model(tenon::gradient({.with_respect_to = {"w"}})(g)).run({floats({}, {3})})[1],
         {-6});
  tenon::Context context(tenon::compile(tenon::minimise("loss", tenon::Adam{.rate = 0.5})(g)));
  // After one step towards 3.
  tenon::load_checkpoint(folder / "checkpoint_1.params", context);
  expect(context.variable(tenon::learning_rate_variable), {0.5});
  expect(context.run({floats({}, {3})})[0], {6.25});
  expect(context.variable("w"), {0.99559});
}

void check_streams_and_limits() {
  Graph g(tenon::Registry().with_limits({.nodes = 100}));
  const AnyValue taps = g.constant(floats({1, 1, 2}, {1, 1}));
  g.output("y", g.add(ops::Conv{.pads = {1, 0}}, g.input<float>("x", {1, 1, "time"}), taps));
  tenon::Stream stream(g, {.axis = "time", .max_block = 2});
  expect(stream.run({floats({1, 1, 3}, {1, 2, 3})})[0], {1, 3, 5});
  expect(stream.run({floats({1, 1, 1}, {4})})[0], {7});
}

}  // namespace

int main(int argc, char** argv) try {
  require(argc == 2, "usage: release_0_1 FOLDER");
  check_saved_graph(argv[1]);
  check_operator_names(argv[1]);
  check_own_operators();
  check_passes();
  check_training(argv[1]);
  check_streams_and_limits();
  return 0;
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
