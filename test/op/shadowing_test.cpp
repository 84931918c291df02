/// A user's operator wins the name of a built-in one, and nothing mistakes one for the other.

#include <tenon/cli.hpp>
#include <tenon/kit/check.hpp>
#include <tenon/tenon.hpp>

#include "costs.hpp"
#include "io/file.hpp"
#include "support/onnx_writer.hpp"
#include "support/support.hpp"

namespace tenon::test {
namespace {

namespace own {

/// It computes something else than its namesake, so that any confusion shows in the values.
struct Relu {
  static constexpr auto sig = signature({.name = "Relu",
                                         .types = {"T: {f32, f64}"},
                                         .inputs = {"x: T"},
                                         .outputs = {"y: T"},
                                         .aliases = {"Sigmoid"}});
  auto operator()(auto x) const { return 3 * x; }
};

/// It takes the alias of `ops::Dense`.
struct FullyConnected {
  static constexpr auto sig =
      signature({.name = "FullyConnected", .inputs = {"x: f32"}, .outputs = {"y: f32"}});
  AnyValue compose(AnyValue x) const { return x + 1; }
};

/// Compositions, rules and gradients all make the built-in `Add`, and must go on doing so.
struct Add {
  static constexpr auto sig =
      signature({.name = "Add", .inputs = {"a: f32", "b: f32"}, .outputs = {"y: f32"}});
  auto operator()(auto a, auto b) const { return a - b; }
};

}  // namespace own

constexpr auto own_ops = operators<own::Relu, own::FullyConnected, own::Add>;

Graph both_relus(const Registry& registry = {}) {
  Graph g(registry);
  const AnyValue x = g.input<float>("x", {2});
  g.output("own", g.add(own::Relu{}, x));
  g.output("builtin", g.add(ops::Relu{}, x));
  g.output("alias", g.add(ops::Sigmoid{}, x * 0));
  return g;
}

void check_both_relus(const Graph& g) {
  const Tensors x{floats({2}, {-1, 2})};
  const Tensors expected{floats({2}, {-3, 6}), floats({2}, {0, 2}), floats({2}, {0.5, 0.5})};
  check_close(run(g, x), expected);
  check_close(run_reference(g, x), expected);
}

TEST_CASE("every operator that comes with Tenon counts as built in") {
  for (const Op& op : Registry(builtins).all()) {
    INFO(std::string(op.name()));
    CHECK(op.record().is_builtin);
  }
}

TEST_CASE("a user's operator wins names and aliases, in either order") {
  for (const Registry& registry : {Registry(own_ops | builtins), Registry(all_formats | own_ops)}) {
    CHECK(registry.at("Relu").is<own::Relu>());
    CHECK(registry.at("Sigmoid").is<own::Relu>());
    CHECK(registry.at("Add").is<own::Add>());
    CHECK(registry.at("FullyConnected").is<own::FullyConnected>());
    CHECK(registry.at("Dense").is<ops::Dense>());
    const std::vector<Op> all = registry.all();
    CHECK(std::ranges::count(all, "Relu", &Op::name) == 1);
    CHECK(std::ranges::count(all, Op(own::Relu{})) == 1);
    CHECK(std::ranges::count(all, "Sigmoid", &Op::name) == 0);
  }
  CHECK(Registry(operators<ops::Relu, own::Relu>).at("Relu").is<own::Relu>());
}

TEST_CASE("namesakes keep their own properties") {
  constexpr auto registry = with<own::Relu>(Cost{5}) | with<ops::Relu>(Cost{6}) | own_ops | costs;
  static_assert(registry.property<own::Relu, Cost>()->cycles == 5);
  static_assert(registry.property<ops::Relu, Cost>()->cycles == 6);
  CHECK(Registry(registry).table<Cost>()[own::Relu{}].cycles == 5);
  CHECK(Registry(registry).table<Cost>()[ops::Relu{}].cycles == 6);
}

TEST_CASE("passes, gradients and the checker tell namesakes apart") {
  const Registry registry = builtins | own_ops;
  check_both_relus(both_relus(registry));
  const Graph backward = gradient({.of = {"own", "builtin"}})(both_relus(registry));
  CHECK(run(backward, {floats({2}, {-1, 2})}).back() == floats({2}, {3, 4}));
  CHECK(check_operator(own::Relu{}, {.samples = {{{3}}}, .registry = ops::activation}).ok());
}

TEST_CASE("other formats keep their own meaning of a name, unless OnnxName claims it") {
  const Folder folder;
  const Registry registry = all_formats | own_ops;
  save_onnx(both_relus(registry), folder / "both.onnx");
  check_both_relus(load_onnx(folder / "both.onnx", registry));
  CHECK(onnx_operator_names(registry) == onnx_operator_names(onnx_ops::all));
  CHECK(mxnet_operator_names(registry) == mxnet_operator_names(mxnet_ops::all));

  const Graph claimed =
      load_onnx(folder / "both.onnx", onnx_ops::all | own_ops | with<own::Relu>(OnnxName{""}));
  CHECK(run(claimed, {floats({2}, {-1, 2})})[1] == floats({2}, {-3, 6}));
}

TEST_CASE("a saved graph comes back with the same operators") {
  const Folder folder;
  const std::filesystem::path file = folder / "g.json";
  const Registry registry = builtins | own_ops;
  save_graph(both_relus(), file);
  check_both_relus(load_graph(file, registry));
  CHECK_THROWS_WITH_AS(load_graph(file), doctest::Contains("operators: Relu (a user's own)"),
                       Unsupported);
  CHECK_ERROR(load_graph(file, own_ops | ops::arithmetic), "Relu (the built-in)");

  const auto only = [](const Op& op, const Registry& own_registry = {}) {
    auto g = std::make_shared<Graph>(own_registry);
    g->output("y", g->value({g->add_node(op, {g->input<float>("x", {2})})}));
    return g;
  };
  save_graph(*only(ops::Relu{}, registry), file);
  CHECK(load_graph(file, registry)[1].op.is<ops::Relu>());

  Graph g;
  const AnyValue condition = g.input<bool>("condition", {});
  const ops::If branch{only(own::Relu{}), only(ops::Relu{})};
  g.output("y", g.value({g.add_node(branch, {condition, g.input<float>("x", {2})})}));
  save_graph(g, file);
  const Graph loaded = load_graph(file, registry);
  CHECK(run(loaded, {Tensor::scalar(true), floats({2}, {-1, 2})})[0] == floats({2}, {-3, 6}));
  CHECK(run(loaded, {Tensor::scalar(false), floats({2}, {-1, 2})})[0] == floats({2}, {0, 2}));
}

TEST_CASE("a file that gives only a name, as those of release 0.1 do, gets the user's operator") {
  const Folder folder;
  Graph g;
  g.output("y", g.add(own::Relu{}, g.input<float>("x", {2})));
  save_graph(g, folder / "g.json");
  const auto with_origin = [text = detail::read_file(folder / "g.json"),
                            &folder](const std::string& field) {
    const std::string_view saved = R"("origin":"user",)";
    return folder.write("g.json", std::string(text).replace(text.find(saved), saved.size(), field));
  };
  CHECK(load_graph(with_origin(""), builtins | own_ops)[1].op.is<own::Relu>());
  CHECK(load_graph(with_origin(""))[1].op.is<ops::Relu>());
  CHECK_ERROR(load_graph(with_origin(R"("origin":"other",)")), "is builtin or user");
}

}  // namespace
}  // namespace tenon::test
