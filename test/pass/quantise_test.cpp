/// The pass that quantises weights, and what ONNX keeps of its result.

#include <cmath>

#include <tenon/io/metadata.hpp>
#include <tenon/io/onnx.hpp>
#include <tenon/runtime/model.hpp>
#include <tenon/runtime/quantise.hpp>

#include "support/onnx_writer.hpp"
#include "support/support.hpp"

namespace tenon::test {
namespace {

using namespace ops;

struct QuantisedGraph {
  Graph graph;
  std::vector<QuantisedLayer> layers;
};

QuantisedGraph quantised(const Graph& g, QuantiseOptions options = {}) {
  QuantisedGraph result;
  double last_progress = 0;
  options.min_matrix_size = options.min_table_size = 1024;
  options.report = [&](const QuantisedLayer& layer, double progress) {
    result.layers.push_back(layer);
    CHECK(std::exchange(last_progress, progress) < progress);
  };
  result.graph = quantise_weights(options)(g);
  CHECK(last_progress == (result.layers.empty() ? 0 : 1));
  return result;
}

std::vector<QuantiseOptions> all_precisions() {
  return {{.bits = 4},
          {.bits = 4, .block_size = 16, .zero_points = true},
          {.bits = 8, .block_size = 64},
          {.bits = 8, .zero_points = true},
          {.bits = 16}};
}

double relative_change(const Tensor& actual, const Tensor& expected) {
  REQUIRE(actual.type() == expected.type());
  const std::vector<double> a = actual.to_vector<double>();
  const std::vector<double> b = expected.to_vector<double>();
  double change = 0;
  double norm = 0;
  for (std::size_t i = 0; i < a.size(); ++i) {
    change += (a[i] - b[i]) * (a[i] - b[i]);
    norm += b[i] * b[i];
  }
  return std::sqrt(change / norm);
}

Graph table_of(const Tensor& rows) {
  Graph g;
  g.output("y", g.add(Gather{}, g.constant(rows), g.input<std::int64_t>("ids", {"n"})));
  return g;
}

Tensor first_ids(std::int64_t count) {
  Tensor ids(DType::i64, {count});
  for (std::int64_t i = 0; i < count; ++i) ids.values<std::int64_t>()[i] = i;
  return ids;
}

/// The usual rounding: the ends of each block's range go to the extreme codes.
Tensor plainly_rounded(const Tensor& rows, const QuantiseOptions& options) {
  const Tensor result = rows.clone();
  const auto top = static_cast<float>((1 << options.bits) - 1);
  for (std::int64_t first = 0; first < rows.size(); first += options.block_size) {
    const std::span<float> block = result.values<float>().subspan(first, options.block_size);
    const float low = std::min(0.0F, std::ranges::min(block));
    const float high = std::max(0.0F, std::ranges::max(block));
    const float scale =
        options.zero_points ? (high - low) / top : (-low > high ? low : high) / (-(top + 1) / 2);
    const float zero = options.zero_points ? std::round(-low / scale) : (top + 1) / 2;
    for (float& x : block) x = (std::clamp(std::round(x / scale) + zero, 0.0F, top) - zero) * scale;
  }
  return result;
}

std::int64_t onnx_bytes(const Graph& g, const Folder& folder) {
  save_onnx(g, folder / "g.onnx");
  return static_cast<std::int64_t>(std::filesystem::file_size(folder / "g.onnx"));
}

TEST_CASE("quantising reports its true error, which is below that of the usual rounding") {
  for (const double size : {1e-25, 1.0, 1e25}) {
    const Tensor rows = Tensor::random(DType::f32, {70, 128}, 3, size);
    for (QuantiseOptions options : all_precisions()) {
      if (options.bits == 16) continue;
      INFO(size, " ", options.bits, " ", options.zero_points);
      options.threads = 1;
      const auto [g, layers] = quantised(table_of(rows), options);
      const Tensor rounded = Model(g).run({first_ids(70)})[0];
      CHECK(layers.at(0).error / relative_change(rounded, rows) == doctest::Approx(1));
      CHECK(layers[0].error < 0.97 * relative_change(plainly_rounded(rows, options), rows));
      options.threads = 3;
      CHECK(Model(quantised(table_of(rows), options).graph).run({first_ids(70)})[0] == rounded);
    }
  }
}

TEST_CASE("each spelling of a product is quantised, and survives ONNX in its small size") {
  using Spelling = std::function<AnyValue(Graph&, const AnyValue&)>;
  const auto flipped = [](const AnyValue& x) { return x.graph().add(Transpose{}, x); };
  // 120 is no multiple of a block.
  const std::vector<Spelling> spellings{
      [](Graph& g, const AnyValue& x) { return g.add(MatMul{}, x, weights(g, {120, 90})); },
      [&](Graph& g, const AnyValue& x) {
        return g.add(MatMul{}, x, flipped(weights(g, {90, 120})));
      },
      [&](Graph& g, const AnyValue& x) {
        return g.add(MatMul{true, true}, flipped(x), weights(g, {90, 120}));
      },
      [&](Graph& g, const AnyValue& x) {
        return g.add(MatMul{}, weights(g, {90, 120}), flipped(x));
      },
      [](Graph& g, const AnyValue& x) {
        return g.add(MatMul{true, true}, weights(g, {120, 90}), x);
      },
      [](Graph& g, const AnyValue& x) {
        return g.add(Gemm{2, -30, false, true}, x, weights(g, {90, 120}), weights(g, {90}));
      },
      [](Graph& g, const AnyValue& x) {
        return g.add(Dense{90}, x, weights(g, {90, 120}) * 2, weights(g, {90}));
      }};
  const Folder folder;
  const Tensors inputs{Tensor::random(DType::f32, {5, 120}, 1)};
  for (std::size_t i = 0; i < spellings.size(); ++i) {
    Graph g;
    g.output("y", spellings[i](g, g.input<float>("x", {"n", 120})));
    set_metadata(g, {.doc_string = "kept"});
    const Tensor exact = Model(g).run(inputs)[0];
    for (const QuantiseOptions& options : all_precisions()) {
      INFO(i, " ", options.bits, " ", options.zero_points);
      const auto [small, layers] = quantised(g, options);
      REQUIRE(layers.size() == 1);
      const Tensors y = Model(small).run(inputs);
      CHECK(relative_change(y[0], exact) > 0);
      CHECK(relative_change(y[0], exact) < 1.3 * layers[0].error);
      CHECK(layers[0].error < 2 * std::exp2(-std::min(options.bits, 13)));

      CHECK(onnx_bytes(small, folder) < layers[0].bytes_after + 1500);
      const Graph loaded = load_onnx(folder / "g.onnx");
      check_close(Model(loaded).run(inputs), y);
      CHECK(loaded.type({loaded.inputs()[0]}).shape[0].name() == "n");
      CHECK(metadata_of(loaded).doc_string == "kept");
    }
  }
}

TEST_CASE("a table and the output layer that is tied to it are stored once") {
  const Folder folder;
  for (const std::int64_t width : {128, 75}) {
    Graph g;
    const AnyValue table = weights(g, {200, width});
    const AnyValue rows = g.add(Gather{}, table, g.input<std::int64_t>("ids", {"n"}));
    g.output("y", g.add(MatMul{}, rows, g.add(Transpose{}, table)));
    const Tensor exact = Model(g).run({first_ids(9)})[0];
    for (const QuantiseOptions& options : all_precisions()) {
      const auto [small, layers] = quantised(g, options);
      CHECK(layers.at(1).shares_with == layers[0].name);
      CHECK(layers[1].bytes_after == 0);
      CHECK(onnx_bytes(small, folder) < layers[0].bytes_after + 1500);
      const Tensor y = Model(load_onnx(folder / "g.onnx")).run({first_ids(9)})[0];
      CHECK(relative_change(y, exact) < 2 * layers[0].error);
    }
  }
}

TEST_CASE("weights that branches share are quantised once, and their originals dropped") {
  const auto branch = [](double factor) {
    Graph body;
    const AnyValue w = body.input<float>("w", {128, 128});
    body.output("y", body.add(MatMul{}, body.input<float>("x", {3, 128}), w) * factor);
    return std::make_shared<const Graph>(body);
  };
  Graph g;
  const AnyValue flag = g.input<bool>("flag", {});
  const AnyValue w = weights(g, {128, 128});
  g.output("y", g.add(If{branch(2), branch(3)}, flag, w, g.input<float>("x", {3, 128}))[0]);
  const auto [small, layers] = quantised(g, {.bits = 8});
  REQUIRE(layers.size() == 2);
  const Folder folder;
  CHECK(onnx_bytes(small, folder) < layers[0].bytes_after + 1500);
  for (const bool taken : {false, true}) {
    const Tensors inputs{Tensor::scalar(taken), Tensor::random(DType::f32, {3, 128}, 1)};
    const Tensor y = Model(load_onnx(folder / "g.onnx")).run(inputs)[0];
    CHECK(relative_change(y, Model(g).run(inputs)[0]) < 1.3 * layers[0].error);
  }
}

TEST_CASE("half models, and weights that were halved before, go into blocks") {
  const Folder folder;
  for (const DType dtype : {DType::f16, DType::bf16, DType::f32}) {
    Graph g;
    const auto matrix = [&](int seed) { return g.constant(Tensor::random(dtype, {64, 64}, seed)); };
    const AnyValue rows = g.add(Gather{}, matrix(1), g.input<std::int64_t>("ids", {"n"}));
    g.output("y", g.add(Gemm{}, g.add(MatMul{}, rows, matrix(2)), matrix(3)));
    const auto [small, layers] = quantised(quantised(g, {.bits = 16}).graph, {.bits = 8});
    REQUIRE(layers.size() == 3);
    CHECK(onnx_bytes(small, folder) < 3 * 64 * 64 * 3 / 2);
    const Tensor y = Model(load_onnx(folder / "g.onnx")).run({first_ids(9)})[0];
    CHECK(relative_change(y, Model(g).run({first_ids(9)})[0]) < 0.02);
  }
}

TEST_CASE("only f16 takes the filters of convolutions") {
  Graph g;
  g.output("y", g.add(Conv{}, g.input<float>("x", {1, 16, 5, 5}), weights(g, {16, 16, 3, 3})));
  CHECK(quantised(g).layers.empty());
  const auto [small, layers] = quantised(g, {.bits = 16});
  CHECK(layers.at(0).bytes_after * 2 == layers[0].bytes_before);
  check_close(run(small, random_inputs(g)), run(g, random_inputs(g)), 1e-3);
}

TEST_CASE("weights that quantising would harm stay as they are, with the reason") {
  const auto reason = [](const Tensor& rows, const QuantiseOptions& options) {
    const auto [g, layers] = quantised(table_of(rows), options);
    const bool is_unchanged = Model(g).run({first_ids(rows.shape()[0])})[0] == rows;
    CHECK(is_unchanged != layers.at(0).left_because.empty());
    return layers[0].left_because;
  };
  const Tensor rows = Tensor::random(DType::f32, {64, 64}, 1);
  rows.values<float>()[77] = 65519;
  CHECK(reason(rows, {.bits = 16}).empty());
  rows.values<float>()[77] = 65520;
  CHECK(reason(rows, {.bits = 16}) == "a weight is beyond the range of f16");
  for (const float bad : {INFINITY, NAN}) {
    rows.values<float>()[77] = bad;
    for (const bool zero_points : {false, true})
      CHECK(reason(rows, {.zero_points = zero_points}).starts_with("a weight is not finite"));
  }
  CHECK(reason(Tensor::random(DType::f64, {64, 64}, 1), {}) == "in f64");
  CHECK(reason(Tensor::random(DType::f32, {1024, 3}, 1), {}) == "too thin for a block");
  for (int i = 0; i < 64 * 64; ++i) {
    const int position = i / 64;
    rows.values<float>()[i] = static_cast<float>(std::cos(position * std::pow(0.9, i % 64)));
  }
  CHECK(reason(rows, {}) == "a table of sines");
  CHECK(quantised(table_of(Tensor(DType::f32, {64, 64}))).layers.at(0).error == 0);
}

TEST_CASE("patterns pick the layers to quantise, and bad options are refused") {
  Graph g;
  AnyValue x = g.input<float>("x", {2, 64});
  for (const std::string name : {"/block.0/MatMul", "/block.1/MatMul", "/head/MatMul"}) {
    x = g.add(MatMul{}, x, weights(g, {64, 64}).named(name.substr(1, 4) + ".weight")).named(name);
  }
  g.output("y", x);
  const auto after = [&](const QuantiseOptions& options) {
    return outline(quantised(g, options).graph);
  };
  CHECK(after({.skip = {"/head"}}) == "MatMulNBits MatMulNBits MatMul");
  CHECK(after({.only = {"head.weight"}}) == "MatMul MatMul MatMulNBits");
  CHECK(after({.skip = {"*.1"}, .only = {"/block.?"}}) == "MatMulNBits MatMul MatMul");
  CHECK(outline(quantise_weights()(g)) == "MatMul MatMul MatMul");
  CHECK_ERROR(after({.skip = {"/hea"}}), "is named \"/hea\"");
  CHECK_ERROR(after({.bits = 5}), "bits must be 4, 8 or 16");
  CHECK_ERROR(after({.block_size = 48}), "a power of two");
  CHECK_ERROR(after({.bits = 16, .zero_points = true}), "f16 has no zero points");
}

}  // namespace
}  // namespace tenon::test
