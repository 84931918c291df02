/// Each of these takes the compiler from some seconds to a minute.

#include "io/cpp/printed_program.hpp"
#include "op/loops/random_case.hpp"
#include "support/examples.hpp"

namespace tenon::test {
namespace {

TEST_CASE("the example of each operator is printed right, or is refused by name") {
  PrintedProgram program;
  const std::vector<Example> all = examples();
  std::size_t refused = 0;
  for (const Example& example : all) {
    const std::string name(example.op.name());
    try {
      program.compare(name, graph_of(example));
    } catch (const Unsupported& error) {
      INFO(name, ": ", std::string(error.what()));
      CHECK(std::string_view(error.what()).ends_with("cannot be printed as C++"));
      ++refused;
    }
  }
  CHECK(all.size() - refused > 120);
  program.check();
}

TEST_CASE("each formula is printed right, in a type of each lane") {
  PrintedProgram program;
  const Registry registry = builtins;
  for (const DType dtype : {DType::f32, DType::bf16, DType::f64, DType::i16, DType::u64}) {
    Graph g;
    Tensors inputs;
    std::vector<AnyValue> values;
    for (int i = 0; i < 3; ++i) {
      inputs.push_back(samples(dtype, i));
      values.push_back(g.input(std::to_string(i), inputs.back().type()));
    }
    for (const Op& op : registry.all()) {
      const std::size_t count = op.sig().inputs.size();
      if (op.record().trace == nullptr || count > values.size()) continue;
      try {
        g.output(std::string(op.name()),
                 g.value({g.add_node(
                     op, {values.begin(), values.begin() + std::ssize(op.sig().inputs)})}));
      } catch (const Error&) {
        // It does not take this type.
        continue;
      }
    }
    CHECK(g.outputs().size() > 10);
    program.compare(to_string(dtype), g, inputs, 4 * tolerance_of(dtype));
  }
  program.check();
}

TEST_CASE("random bodies are printed right") {
  PrintedProgram program;
  for (int seed = 6; seed < 100; ++seed) {
    const bodies::RandomCase each(seed);
    const std::string type = program.print(each.graph(each.body.n, each.body.m));
    program.expect(detail::concat("seed ", seed), program.instance(type), each.inputs,
                   each.expected(), 1e-11);
  }
  program.check();
}

TEST_CASE("real models are printed right" * may_skip()) {
  const auto data = test_data();
  if (!data) return;
  PrintedProgram program;
  for (const char* name :
       {"mnist_8", "silero_vad_16k", "super_resolution_10", "ultraface_rfb_320", "yunet_n_320"}) {
    const std::filesystem::path folder = *data / "onnx-models" / name;
    Graph g = load_onnx(folder / "model.onnx");
    Tensors inputs;
    for (const NodeId id : g.inputs()) {
      inputs.push_back(
          load_tensor(folder / "test_data_set_0" / detail::concat("input_", inputs.size(), ".pb")));
      g.refine({id}, inputs.back().type());
    }
    program.compare(name, g, inputs, 2e-5);
  }
  const Graph amplifier = load_onnx(*data / "onnx-models/amp_wavenet/model.onnx");
  Stream stream(amplifier, {"time"});
  expect_stream(program, "the amplifier", program.instance(program.print(amplifier, {"time", 64})),
                stream, {64, 64, 17, 5000, 63, 640});
  program.check();
}

}  // namespace
}  // namespace tenon::test
