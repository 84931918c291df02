#include <tenon/tenon.hpp>

#include "io/file.hpp"
#include "support/onnx_writer.hpp"
#include "support/support.hpp"

namespace tenon::test {
namespace {

using namespace ops;

/// A user's operator, with an attribute of most kinds.
struct Lookup {
  static constexpr auto sig = signature({.name = "Lookup",
                                         .inputs = {"x: f32", "scale?: f32", "shift?: f32"},
                                         .outputs = {"y: f32"}});
  Tensor table{};
  Tensor unused{};
  std::string note{};
  double gain = 1;
  static constexpr auto attrs =
      fields(field("table", &Lookup::table), field("unused", &Lookup::unused),
             field("note", &Lookup::note), field("gain", &Lookup::gain));

  AnyValue compose(AnyValue x, AnyValue scale, AnyValue shift) const {
    const AnyValue y = x * x.graph().constant(table) * gain;
    return (scale ? y * scale : y) + shift;
  }
};

Graph scaled(float factor) {
  Graph g;
  g.output("y", g.input<float>("x", {2}) * factor);
  return g;
}

struct Files {
  Folder folder;
  std::filesystem::path file = folder / "g.json";

  std::string text(const std::string& name = "g.json") const {
    return detail::read_file(folder / name);
  }

  /// Saves and loads, and checks that nothing was lost on the way.
  Graph round_trip(const Graph& original, const Registry& registry = builtins) const {
    save_graph(original, file);
    Graph loaded = load_graph(file, registry);
    save_graph(loaded, folder / "again.json");
    CHECK(text("again.json") == text());
    CHECK(text("again.params") == text("g.params"));
    CHECK(to_string(loaded) == to_string(original));
    return loaded;
  }

  void check_same_outputs(const Graph& original, const Registry& registry = builtins) const {
    const Tensors inputs = random_inputs(original);
    CHECK(run(round_trip(original, registry), inputs) == run(original, inputs));
  }

  Graph edited(const std::string& before, const std::string& after) const {
    save_graph(scaled(2), file);
    std::string json = text();
    REQUIRE(json.find(before) != std::string::npos);
    return load_graph(
        folder.write("g.json", json.replace(json.find(before), before.size(), after)));
  }

  std::ptrdiff_t file_count() const {
    return std::distance(std::filesystem::directory_iterator(folder / ""), {});
  }
};

TEST_CASE_FIXTURE(Files, "a user's operator is saved with its attributes and absent inputs") {
  const Registry registry = builtins | operators<Lookup>;
  Graph g(registry);
  const auto x = g.input<float>("x", {2});
  const Lookup op{.table = floats({2}, {3, 4}), .note = "None, 100% \"odd\"\n", .gain = 0.1};
  g.output("y", g.add(op, x, AnyValue(), x));
  check_same_outputs(g, registry);
  CHECK(load_graph(file, registry)[1].op == Op(op));
  CHECK_THROWS_WITH_AS(load_graph(file), doctest::Contains("lacks operators: Lookup"), Unsupported);
}

TEST_CASE_FIXTURE(Files, "complex weights, chosen types and deferred attributes are saved") {
  Graph g;
  const auto z = g.input<c64>("z", {2, 3});
  const AnyValue product = z * g.constant(Tensor::random(DType::c64, {3}, 1));
  const AnyValue shape = g.constant(Tensor::of<std::int64_t>({2}, {3, 2}));
  const AnyValue turned = g.value({g.add_node(Op(Reshape{}).deferring("shape"), {product, shape})});
  g.output("wide", g.add<c128>(Cast{}, turned));
  check_same_outputs(g);
}

TEST_CASE_FIXTURE(Files, "subgraphs are saved with their weights") {
  Graph g;
  const auto condition = g.input<bool>("condition", {});
  const auto x = g.input<float>("x", {2});
  const If branch{std::make_shared<Graph>(scaled(2)), std::make_shared<Graph>(scaled(3))};
  g.output("y", g.add(Relu{}, g.value({g.add_node(branch, {condition, x})}) + weights(g, {2})));
  check_same_outputs(g);
  const Graph fused = optimise(g);
  CHECK(outline(round_trip(fused)) == "If{Mul|Mul} Add+Relu");
  check_same_outputs(fused);
}

TEST_CASE_FIXTURE(Files, "variables keep their versions, and control edges their direction") {
  Graph g;
  const auto x = g.input<float>("x", {2});
  const AnyValue total = g.variable("total", floats({2}, {1, 2}));
  const AnyValue last = g.variable("last", TensorType{DType::f32, {2}});
  const AnyValue before = total + last;
  g.add(Assign{}, total, before + x);
  const AnyValue after = total * x;
  g.control_edge((-x).entry().node, before.entry().node);
  g.output("before", before);
  g.output("after", after);
  check_same_outputs(g);
  const Graph loaded = load_graph(file);
  CHECK(loaded.version(total.entry().node) == 1);
  CHECK(loaded.order() == g.order());
}

TEST_CASE_FIXTURE(Files, "names, notes, devices, layouts and graph attributes are saved") {
  Graph g;
  const std::string odd = "caf\xC3\xA9 \xFF%41\xC3";
  const AnyValue x = g.input(odd, {DType::f32, {odd, Dim("c", 3), {}, 0}, "NCHW"});
  const AnyValue y = g.add(Relu{}, x).named("twin");
  const NodeId twin = g.copy_node(y.node(), {y});
  g.input("unknown", {});
  g.annotate(twin, odd, odd);
  g.place(twin, 1);
  g.output(odd, g.value({twin}));
  g.output("", y);
  const std::vector<Shape> shapes{{"n", 0}, Shape::unknown(), {}};
  g.attributes().set(odd, shapes);
  g.attributes().set("size", SIZE_MAX);
  g.attributes().set("of no type that a file has", 1.5);

  const Graph loaded = round_trip(g);
  CHECK(loaded[0].name == odd);
  CHECK(loaded.type({0}) == x.type());
  CHECK(loaded[twin].name == "twin");
  CHECK(loaded[twin].annotations == Dictionary{{odd, odd}});
  CHECK(loaded[twin].device == 1);
  CHECK(loaded.outputs()[0].name == odd);
  CHECK(loaded.attributes().get<std::vector<Shape>>(odd) == shapes);
  CHECK(loaded.attributes().get<std::size_t>("size") == SIZE_MAX);
  CHECK(loaded.attributes().all().size() == 2);
  CHECK(text().find("caf\xC3\xA9 %FF%2541%C3") != std::string::npos);
}

TEST_CASE_FIXTURE(Files, "a file of version 1 opens, and is what is written") {
  const std::string json = R"({
  "tenon_version": 1,
  "params_crc32": 4060714224,
  "nodes": [
    {"op":"null","leaf":"Input","name":"x","inputs":[],"outputs":[{"dtype":"f32","shape":["n"]}]},
    {"op":"null","leaf":"Constant","name":"w","tensors":{"value":0},"inputs":[],"outputs":[{"dtype":"f32","shape":[]}]},
    {"op":"Mul","name":"mul","inputs":[[0,0,0],[1,0,0]],"outputs":[{"dtype":"f32","shape":["n"]}]},
    {"op":"LeakyRelu","name":"act","attrs":{"alpha":"0.5"},"inputs":[[2,0,0]],"outputs":[{"dtype":"f32","shape":["n"]}]}
  ],
  "arg_nodes": [0,1],
  "node_row_ptr": [0,1,2,3,4],
  "heads": [[3,0,0]],
  "head_names": ["y"]
}
)";
  save_arrays(folder / "old.params", {{"arg:w", Tensor::scalar(3.0F)}});
  const Graph g = load_graph(folder.write("old.json", json));
  CHECK(Model(g).run({floats({2}, {-2, 2})}) == Tensors{floats({2}, {-3, 6})});
  save_graph(g, file);
  CHECK(text() == json);
}

TEST_CASE_FIXTURE(Files, "a damaged graph is refused, naming the node") {
  CHECK_THROWS_WITH_AS(
      edited("\"tenon_version\": 1", "\"tenon_version\": 2, \"new\": 0"),
      doctest::Contains("version 2 of Tenon's format, and this release reads up to 1"),
      Unsupported);
  CHECK_ERROR(edited("[1,0,0]]", "[2,0,0]]"), "Mul \"mul\": it reads Mul \"mul\"");
  CHECK_ERROR(edited("[1,0,0]]", "[9,0,0]]"), "Mul \"mul\": there is no node 9");
  CHECK_ERROR(edited("[1,0,0]]", "[1,1,0]]"), "Constant \"constant\" has no output 1");
  CHECK_ERROR(edited("[1,0,0]]", "[1,0,4]]"), "Mul \"mul\": input 1 has version 4");
  CHECK_ERROR(edited(",[1,0,0]]", "]"), "Mul \"mul\": got 1 inputs");
  CHECK_ERROR(edited("[1,0,0]]", "[1,0,0]],\"control_deps\":[2]"), "cycle through Mul \"mul\"");
  CHECK_ERROR(edited("\"value\":0", "\"value\":1"), "\"constant\": there is no array 1");
  CHECK_ERROR(edited("\"shape\":[]", "\"shape\":[2]"),
              "Constant \"constant\": output 0 would be both");
  CHECK_ERROR(edited("\"mul\"", "\"mul\",\"attrs\":{\"p\":\"1\"}"), "has no attribute \"p\"");
  CHECK_ERROR(edited("\"mul\"", "\"mul%4\""), "two hexadecimal digits");
  save_graph(scaled(2), file);
  CHECK_ERROR(load_mxnet(file), "g.json: it is in Tenon's own format");
}

TEST_CASE_FIXTURE(Files, "arrays that belong to another save are detected") {
  save_graph(scaled(2), file);
  save_graph(scaled(3), folder / "other.json");
  CHECK_ERROR(load_graph(file, folder / "other.params"), "other.params: these are not the arrays");
  std::filesystem::rename(folder / "g.params", folder / "moved.params");
  CHECK_ERROR(load_graph(file), "g.params: cannot be read");
  CHECK(load_graph(file, folder / "moved.params").size() == 3);
}

TEST_CASE_FIXTURE(Files, "a save that fails leaves the old files whole, and no others") {
  save_graph(scaled(2), file);
  // A folder cannot be replaced by a file, which only the rename finds out.
  for (const auto& [blocked, other] :
       {std::pair("g.json", "g.params"), std::pair("g.params", "g.json")}) {
    const std::string old = text(other);
    std::filesystem::rename(folder / blocked, folder / "kept");
    std::filesystem::create_directory(folder / blocked);
    CHECK_ERROR(save_graph(scaled(3), file), "cannot be written");
    CHECK(text(other) == old);
    CHECK(file_count() == 3);
    std::filesystem::remove(folder / blocked);
    std::filesystem::rename(folder / "kept", folder / blocked);
  }
  CHECK(run(load_graph(file), {floats({2}, {1, 2})}) == Tensors{floats({2}, {2, 4})});
  save_graph(scaled(3), file);
  CHECK(file_count() == 2);
  CHECK_ERROR(save_graph(scaled(3), folder / "absent/g.json"), "cannot be written");
  CHECK_ERROR(save_graph(scaled(3), folder / "g.params"), "must end in .json");
}

}  // namespace
}  // namespace tenon::test
