#include <set>

#include <tenon/tenon.hpp>

#include "examples.hpp"
#include "io/file.hpp"
#include "onnx_writer.hpp"
#include "support.hpp"

namespace tenon::test {
namespace {

using namespace ops;

Graph reloaded(const Graph& g) {
  const Folder folder;
  save_onnx(g, folder / "model.onnx");
  return load_onnx(folder / "model.onnx");
}

void check_round_trip(const Graph& g, const Tensors& inputs, double tolerance = 1e-5) {
  INFO(to_string(g));
  check_close(Model(reloaded(g)).run(inputs), Model(g).run(inputs), tolerance);
}

TEST_CASE("every operator comes back from ONNX, or is refused by name") {
  std::set<std::string_view> refused;
  for (const Example& example : examples()) {
    const Graph g = graph_of(example);
    try {
      reloaded(g);
    } catch (const Unsupported&) {
      refused.insert(example.op.name());
      continue;
    }
    check_round_trip(g, random_inputs(g));
    check_round_trip(optimise(g), random_inputs(g));
  }
  CHECK(detail::join(refused, " ") ==
        "AveragePoolGradient Col2Im ConvWeightsGradient DFT MaxPoolGradient MaxRoiPool "
        "NonMaxSuppressionPadded RoiAlign RoiAlignGradient STFT ScatterElements "
        "UniquePadded Unpick Unslice");
}

TEST_CASE("every real formula comes back from ONNX") {
  for (Op op : Registry(builtins).all()) {
    if (op.record().trace == nullptr || op.is<MakeComplex>()) continue;
    for (const DType dtype : {DType::f32, DType::f64, DType::i32, DType::boolean}) {
      const auto takes_it = [&](const Port& port) { return port.allowed.contains(dtype); };
      if (!takes_it(op.sig().inputs.back())) continue;
      Graph g;
      std::vector<AnyValue> inputs;
      for (const Port& port : op.sig().inputs) {
        inputs.push_back(
            g.input(std::string(port.name), {takes_it(port) ? dtype : DType::boolean, {35}}));
      }
      if (!op.sig().free_types().empty()) op = op.with_types({DType::f64});
      g.output("y", g.value({g.add_node(op, inputs)}));
      check_round_trip(g, random_inputs(g), 1e-6);
    }
  }
}

struct Residual {
  static constexpr auto sig =
      signature({.name = "Residual", .inputs = {"x: f32"}, .outputs = {"y: f32"}});
  AnyValue compose(AnyValue x) const { return x + x.graph().add(Tanh{}, x); }
};

TEST_CASE("an exported graph keeps its names and open sizes, and gives users' operators as parts") {
  Graph then_branch;
  then_branch.output("", then_branch.add(Residual{}, then_branch.input("x", {DType::f32})));
  Graph else_branch;
  else_branch.output("", else_branch.input("x", {DType::f32}));

  Graph g;
  const AnyValue x = g.input<float>("données \"x\"", {"batch", 2, 3});
  const AnyValue flat = g.add(Regroup{{0, -3}}, x) * g.variable("scale", floats({}, {2}));
  const If choice{std::make_shared<const Graph>(then_branch),
                  std::make_shared<const Graph>(else_branch)};
  const AnyValue chosen = g.add(choice, g.input<bool>("condition", {}), flat)[0];
  g.output("y", g.value({g.add_node(Op(Expand{}).deferring("shape"),
                                    {chosen, g.add(ShapeOf{}, flat)}, "", {flat.type()})}));
  g.output("y", x);

  const Graph loaded = reloaded(g);
  CHECK(loaded[loaded.inputs()[0]].name == "données \"x\"");
  CHECK(loaded.type({loaded.inputs()[0]}).shape == x.shape());
  CHECK(loaded.outputs()[0].name == "y");
  for (const int batch : {1, 4}) {
    check_round_trip(g, {Tensor::random(DType::f32, {batch, 2, 3}, 1), Tensor::scalar(batch > 1)});
  }
}

TEST_CASE("a pooling that rounds up is written in the first opset that drops an empty window") {
  Graph g;
  const MaxPool pool{.kernel = {1}, .strides = {2}, .ceil_mode = true};
  g.output("y", g.add(pool, g.input<float>("x", {1, 1, 4})));
  const Folder folder;
  save_onnx(g, folder / "model.onnx");
  // The file ends with its opset.
  CHECK(detail::read_file(folder / "model.onnx").back() == 22);
}

TEST_CASE("the ellipses of an Einsum are written with equal ranks, as ONNX asks") {
  Graph g;
  const AnyValue a = g.input<float>("a", {2, 5, 4, 3});
  const AnyValue b = g.input<float>("b", {3, 4});
  g.output("y", g.add(Einsum{"i...j,j...->...i"}, a, b));
  const Graph loaded = reloaded(g);
  const std::vector<NodeId> order = loaded.order();
  const auto product =
      std::ranges::find_if(order, [&](NodeId id) { return loaded[id].op.is<Einsum>(); });
  REQUIRE(product != order.end());
  CHECK(infer(loaded).type(loaded[*product].inputs[1]).shape == Shape{3, 1, 4});
  check_round_trip(g, random_inputs(g));
}

TEST_CASE("what ONNX cannot hold is refused, and leaves no file") {
  const Folder folder;
  const auto save = [&](const Graph& g) { save_onnx(g, folder / "model.onnx"); };
  Graph g;
  g.output("loss", g.variable("w", floats({}, {1})) * g.input<float>("x", {}));
  CHECK_ERROR(save(minimise("loss", Sgd{})(g)), "SgdUpdate \"w/update\": ONNX has no effects");
  g.output("z", g.add(Exp{}, g.input<c64>("z", {})));
  CHECK_ERROR(save(g), "cannot compute with complex numbers");
  g.input("shapeless", {DType::f32});
  CHECK_ERROR(save(g), "rank of input \"shapeless\"");
  CHECK_FALSE(std::filesystem::exists(folder / "model.onnx"));
}

}  // namespace
}  // namespace tenon::test
