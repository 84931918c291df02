#include <set>

#include <tenon/tenon.hpp>

#include "io/file.hpp"
#include "support/examples.hpp"
#include "support/onnx_writer.hpp"
#include "support/subjects.hpp"
#include "support/support.hpp"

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

/// An operator's first output, and inputs for it.
struct Trial {
  Graph graph;
  Tensors inputs;
};

Trial trial_in(const std::vector<DType>& dtypes, const Op& op, const Sample& sample) {
  Trial trial;
  Graph& g = trial.graph;
  std::vector<AnyValue> values;
  for (int i = 0; const auto& [shape, given] : sample) {
    const Tensor value = given ? given.cast(dtypes[i]) : Tensor::random(dtypes[i], shape, i);
    const std::string name = detail::concat("x", i);
    const bool is_written = op.sig().input(i++).access == Port::Access::mutated;
    values.push_back(is_written ? g.variable(name, value) : g.input(name, value.type()));
    if (!is_written) trial.inputs.push_back(value);
  }
  const bool is_chosen = op.sig().free_types().empty() || !op.chosen_types().empty();
  const NodeId id = g.add_node(is_chosen ? op : op.with_types({DType::f32}), values);
  if (!g[id].outputs.empty()) g.output("y", g.value({id}));
  return trial;
}

/// In the first types that the subject takes, after those that are `chosen` already.
std::optional<Trial> first_trial(const Subject& subject, const Sample& sample,
                                 std::vector<DType> chosen = {}) {
  using enum DType;
  const int port = static_cast<int>(chosen.size());
  if (chosen.size() == sample.size()) {
    if (subject.options.takes && !subject.options.takes(chosen)) return std::nullopt;
    try {
      return trial_in(chosen, subject.op, sample);
    } catch (const Error&) {
      return std::nullopt;
    }
  }
  chosen.emplace_back();
  for (const DType dtype : {f32, f64, i64, i32, u8, boolean, c64}) {
    if (!subject.op.sig().input(port).allowed.contains(dtype)) continue;
    chosen.back() = dtype;
    if (std::optional<Trial> trial = first_trial(subject, sample, chosen)) return trial;
  }
  return std::nullopt;
}

Sample first_sample(const Subject& subject) {
  if (!subject.options.samples.empty()) return subject.options.samples[0];
  Sample sample;
  for (const Port& port : subject.op.sig().inputs) {
    sample.emplace_back(port.dims == "[]" ? Ints() : Ints{3});
  }
  return sample;
}

/// Uses of the operators that the laws leave to tests of their own.
std::vector<Subject> other_subjects() {
  const auto on = [](const Op& op, const Sample& sample) {
    return Subject{op, {.samples = {sample}}};
  };
  const Tensor ties = floats({5}, {2, 0, 2, 1, 0});
  const Tensor position = Tensor::scalar(std::int64_t{0});
  return {on(Op(BitCast{}).with_types({DType::i32}), {{3}}),
          on(Range{0, 5}, {}),
          on(NonZero{}, {ties}),
          on(Compress{}, {{5}, ties.cast(DType::boolean)}),
          on(Unique{}, {ties}),
          on(NonMaxSuppression{3, 0.2F}, {{1, 6, 4}, {1, 2, 6}}),
          on(DropoutMask{}, {position, {4}, Tensor::scalar(0.0)}),
          on(History{}, {{4}, {2}, position})};
}

TEST_CASE("every example comes back from ONNX, optimised or not") {
  for (const Example& example : examples()) {
    // The last two have hidden outputs that ONNX's lack, so only their first is tried, below.
    const Op& op = example.op;
    if (op.is<RoiAlignGradient>() || op.is<MaxRoiPool>() || op.is<NonMaxSuppressionPadded>())
      continue;
    const Graph g = graph_of(example);
    CHECK_NOTHROW(check_round_trip(g, random_inputs(g)));
    // Their parts are complex.
    if (!op.is<DFT>() && !op.is<STFT>())
      CHECK_NOTHROW(check_round_trip(optimise(g), random_inputs(g)));
  }
}

TEST_CASE("every built-in operator is exported, but for those that ONNX cannot express") {
  std::vector<Subject> all = subjects();
  std::ranges::copy(other_subjects(), std::back_inserter(all));
  // The first three are in every file, the next two are in no graph that runs, and the others have
  // tests of their own.
  std::set<std::string_view> tried{"Input",     "Constant", "Variable",  "Fail",
                                   "Parameter", "Entropy",  "ImageSize", "DecodeImage"};
  std::set<std::string_view> refused;
  for (const Subject& subject : all) {
    const std::string name(subject.op.name());
    if (!tried.insert(subject.op.name()).second) continue;
    INFO(name);
    const std::optional<Trial> trial = first_trial(subject, first_sample(subject));
    try {
      if (!trial) fail("no types suit it");
      check_round_trip(trial->graph, trial->inputs, 1e-4);
    } catch (const Unsupported&) {
      refused.insert(subject.op.name());
    } catch (const Error& error) {
      FAIL_CHECK(std::string(error.what()));
    }
  }
  for (const Op& op : Registry(builtins).all())
    CHECK_MESSAGE(tried.contains(op.name()), std::string(op.name()));

  const std::map<std::string_view, std::vector<std::string_view>> by_reason{
      {"ONNX has no effects", {"AdamUpdate", "Assign", "History", "SgdUpdate"}},
      {"it does not compute with complex numbers",
       {"AxisFFT", "FFT", "IFFT", "IRFFT", "Imag", "MakeComplex", "RFFT", "Real",
        "SquaredMagnitude"}},
      {"it has no factorisations", {"Cholesky", "Eigh", "QR", "SVD", "Solve", "SolveTriangular"}},
      {"it has no adjoint whose number of samples depends on data", {"RoiAlignGradient"}}};
  for (const auto& [reason, names] : by_reason) {
    for (const std::string_view name : names) {
      CHECK_MESSAGE(refused.erase(name) == 1, name, " is exported, although ", reason);
    }
  }
  CHECK(detail::join(refused, " ") == "");
}

TEST_CASE("a draw from the system is exported as one of ONNX's") {
  Graph g;
  g.output("y", g.add(RandomUniform{{8}}, g.add(Entropy{})));
  const Model model(reloaded(g));
  CHECK((model.run({}) != model.run({}) || model.run({}) != model.run({})));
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

/// `op` on inputs of the types of these tensors.
Graph applied(const Op& op, const Tensors& inputs) {
  Graph g;
  std::vector<AnyValue> values;
  for (const Tensor& x : inputs)
    values.push_back(g.input(detail::concat("x", values.size()), x.type()));
  g.output("y", g.value({g.add_node(op, values)}));
  return g;
}

TEST_CASE("integers come back exactly, even where ONNX leaves them undefined") {
  using Limits = std::numeric_limits<std::int64_t>;
  const Tensor a = Tensor::of<std::int64_t>({6}, {3, Limits::min(), 7, -1, 2, Limits::max()});
  const Tensor b = Tensor::of<std::int64_t>({6}, {39, -1, 0, -3, -2, 2});
  for (const DType dtype : {DType::i64, DType::u64, DType::i8}) {
    const Tensors inputs{a.cast(dtype), b.cast(dtype)};
    for (const Op& op : {Op(Pow{}), Op(Div{})}) {
      const Graph g = applied(op, inputs);
      CHECK(Model(reloaded(g)).run(inputs) == Model(g).run(inputs));
    }
    for (const Op& op : {Op(ReduceMax{}), Op(ReduceMean{}), Op(ArgSort{})}) {
      const Graph g = applied(op, {inputs[0]});
      CHECK(Model(reloaded(g)).run({inputs[0]}) == Model(g).run({inputs[0]}));
    }
  }
}

TEST_CASE("the extreme of no integers is the limit of their type, before and after export") {
  const Tensors none{Tensor(DType::i16, {0})};
  for (const Op& op : {Op(ReduceMin{}), Op(ReduceMax{})}) {
    const Graph g = applied(op, none);
    const Tensors limit{Tensor::full(DType::i16, {1}, op.is<ReduceMin>() ? 32767 : -32768)};
    CHECK(Model(g).run(none) == limit);
    CHECK(Model(reloaded(g)).run(none) == limit);
  }
}

TEST_CASE("one step on f16 is written without casts") {
  const Tensor x(DType::f16, {3});
  CHECK(outline(reloaded(applied(Mul{}, {x, x}))) == "Mul Identity");
}

TEST_CASE("windows keep their padding, channels-last and at open sizes too") {
  for (const AutoPad mode : {AutoPad::same_upper, AutoPad::same_lower}) {
    for (const Channels order : {Channels::first, Channels::last}) {
      const bool is_first = order == Channels::first;
      Graph g;
      const AnyValue x = g.input<float>("x", is_first ? Shape{1, 3, "n"} : Shape{1, "n", 3});
      const AnyValue w = weights(g, {3, 3, 3});
      g.output("a",
               g.add(ConvTranspose{.strides = {2}, .channels = order, .auto_pad = mode}, x, w));
      g.output("b", g.add(ConvTranspose{.strides = {2}, .output_padding = {5}, .channels = order},
                          x, w));
      g.output("c", g.add(Conv{{}, {3}, {2}, {}, mode, order}, x, w));
      g.output("d", g.add(MaxPool{{2}, {2}, {3}, {}, mode, order}, x));
      g.output("e", g.add(AveragePool{{2}, {2}, {3}, {3, 2}, AutoPad::none, order, true}, x));
      for (const int size : {6, 7, 8}) {
        check_round_trip(
            g, {Tensor::random(DType::f32, is_first ? Ints{1, 3, size} : Ints{1, size, 3}, 1)});
      }
    }
  }
}

TEST_CASE("an attribute that is computed in a run is refused if ONNX has no input for it") {
  Graph g;
  const AnyValue x = g.input<float>("x", {2, 2});
  const AnyValue order = g.input<std::int64_t>("order", {2});
  g.output("y",
           g.value({g.add_node(Op(Transpose{}).deferring("perm"), {x, order}, "", {x.type()})}));
  CHECK_ERROR(reloaded(g), "its perm is not known");
}

Graph imported(const Message& graph) {
  const std::string bytes = model(graph, 23);
  return load_onnx(std::as_bytes(std::span(bytes)));
}

TEST_CASE("a quantised product loads before any rank is known, and is exported as integers") {
  const Message any_zero_point =
      Message().add(1, "zero").add(2, Message().add(1, Message().add(1, 2)));
  const Graph g = imported(graph({node("MatMulInteger", {"a", "b", "zero"}, {"y"})},
                                 {value("a", {2, 2}, 2), any_zero_point}, {value("y")},
                                 {initialiser("b", Tensor::of<std::int8_t>({2, 1}, {-3, 100}))}));
  const Tensor a = Tensor::of<std::uint8_t>({2, 2}, {1, 2, 255, 4});
  const Tensor by_row = Tensor::of<std::uint8_t>({2}, {1, 5});
  const Tensors expected{Tensor::of<std::int32_t>({2, 1}, {100, -850})};
  CHECK(Model(g).run({a, by_row}) == expected);
  CHECK(Model(g).run({a, Tensor::scalar<std::uint8_t>(1)})[0] ==
        Tensor::of<std::int32_t>({2, 1}, {100, -462}));

  const Graph loaded = reloaded(infer_from({.inputs = {a.type(), by_row.type()}})(g));
  CHECK(outline(loaded) == "MatMulInteger Identity");
  CHECK(Model(loaded).run({a, by_row}) == expected);
}

TEST_CASE("sums and quantisation do not round to f16 on their way") {
  const auto half = [](double x) { return Tensor::full(DType::f16, {}, x); };
  const auto result = [](const std::string& op, const Tensors& constants,
                         const Messages& attributes = {}) {
    Names names;
    Messages initialisers;
    for (const Tensor& constant : constants) {
      initialisers.push_back(
          initialiser(names.emplace_back(detail::concat("x", names.size())), constant));
    }
    const Graph g =
        imported(graph({node(op, names, {"y"}, attributes)}, {}, {value("y")}, initialisers));
    return Model(g).run(Tensors{})[0].to_vector<double>()[0];
  };
  CHECK(result("Sum", {half(2048), half(1), half(1)}) == 2050);
  CHECK(result("Mean", {half(60000), half(60000)}) == 60000);
  const Tensors quotient{half(2047), half(0.375), Tensor::scalar<std::int16_t>(0)};
  CHECK(result("QuantizeLinear", quotient) == 5459);
  CHECK(result("QuantizeLinear", quotient, {integer("precision", 10)}) == 5460);
  // As an f16, this scale would be 0.
  CHECK(result("DequantizeLinear",
               {Tensor::scalar<std::int32_t>(1 << 30), Tensor::scalar(0x1p-30F)},
               {integer("output_dtype", 10)}) == 1);
}

TEST_CASE("what ONNX cannot hold is refused, and leaves no file") {
  const Folder folder;
  const auto save = [&](const Graph& g) { save_onnx(g, folder / "model.onnx"); };
  Graph g;
  g.output("loss", g.variable("w", floats({}, {1})) * g.input<float>("x", {}));
  CHECK_ERROR(save(minimise("loss", Sgd{})(g)), "SgdUpdate \"w/update\": ONNX has no effects");
  g.output("z", g.add(Exp{}, g.input<c64>("z", {})));
  CHECK_ERROR(save(g), "cannot compute with complex numbers");
  CHECK_ERROR(save(applied(MaxPool{{2}}, {Tensor(DType::i64, {1, 1, 4})})),
              "ONNX has no counterpart of it for i64");
  g.input("shapeless", {DType::f32});
  CHECK_ERROR(save(g), "rank of input \"shapeless\"");
  CHECK_FALSE(std::filesystem::exists(folder / "model.onnx"));
}

}  // namespace
}  // namespace tenon::test
