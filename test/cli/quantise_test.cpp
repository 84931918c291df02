#include <nlohmann/json.hpp>

#include <tenon/graph/optional_inputs.hpp>
#include <tenon/io/onnx.hpp>

#include "cli/shell.hpp"

namespace tenon::test {
namespace {

using doctest::Contains;

/// Both its weights and its scale are inputs with defaults.
std::string scaled_product() {
  return model(graph(
      {node("MatMul", {"x", "w"}, {"h"}).add(3, "layer"), node("Mul", {"h", "scale"}, {"y"})},
      {value("x", {"n", 128}), value("w", {128, 128}), value("scale")}, {value("y", {"n", 128})},
      {initialiser("w", Tensor::random(DType::f32, {128, 128}, 1)),
       initialiser("scale", floats({}, {2}))}));
}

TEST_CASE_FIXTURE(Shell, "quantise writes a smaller model, and reports on each layer") {
  folder.write("m.onnx", scaled_product());
  CHECK(tenon("quantise m.onnx q.onnx --accuracy-level 4") == 0);
  CHECK(printed() == Contains("65.5 kB     10.2 kB  [128,128]       layer\n1 of 1 layers"));
  CHECK(err.empty());
  const Graph g = load_onnx(folder / "q.onnx");
  CHECK(to_string(g).find("accuracy_level=4") != std::string::npos);
  REQUIRE(optional_inputs(g).size() == 1);
  CHECK(g[optional_inputs(g)[0]].name == "scale");

  CHECK(tenon("quantise m.onnx q.json --bits 8 --block-size 128 --zero-points --json") == 0);
  const auto report = nlohmann::json::parse(out);
  CHECK(report["layers"][0]["bytes_after"] == 128 * (128 + 4 + 1));
  CHECK(report["file_bytes_after"] == std::filesystem::file_size(folder / "q.json") +
                                          std::filesystem::file_size(folder / "q.params"));
  CHECK(tenon("bench q.json --runs 1 --round-activations --no-dot-products") == 0);
}

TEST_CASE_FIXTURE(Shell, "quantise replaces its input only if forced, and writes no plain copy") {
  folder.write("m.onnx", scaled_product());
  std::filesystem::create_symlink("m.onnx", folder / "link.onnx");
  for (const std::string name : {"m.onnx", "./m.onnx", "link.onnx"}) {
    CHECK(tenon("quantise m.onnx " + name) == 1);
    CHECK(printed() == Contains("it is the input"));
  }
  CHECK(detail::read_file(folder / "m.onnx") == scaled_product());
  CHECK(tenon("quantise m.onnx q.onnx --skip 'lay*'") == 1);
  CHECK(printed() == Contains("none of its 1 layers was quantised"));
  CHECK(tenon("quantise m.onnx m.onnx --force") == 0);
  CHECK(tenon("quantise m.onnx q.onnx") == 1);
  CHECK(printed() == Contains("it has no floating-point weights"));
  CHECK(!std::filesystem::exists(folder / "q.onnx"));
}

}  // namespace
}  // namespace tenon::test
