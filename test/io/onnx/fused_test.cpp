/// Linear attention, mixtures of experts, fused layers and images, on numbers that can be checked
/// by hand. test/agreement/onnx_transformers.py compares their forms with ONNX Runtime.

#include "io/onnx/node.hpp"
#include "one_node.hpp"
#include "support/skip.hpp"

namespace tenon::test {
namespace {

TEST_CASE("the delta rule replaces what a key recalls, and its state carries on") {
  const Layer layer{"LinearAttention",
                    {integer("q_num_heads", 1), integer("kv_num_heads", 1), real("scale", 1)},
                    {"y", "state"},
                    27};
  const auto steps = [&](const std::vector<float>& values, const Tensor& past) {
    const std::int64_t count = std::ssize(values);
    const Tensor ones = Tensor::full(DType::f32, {1, count, 1}, 1);
    const Tensor halving = Tensor::full(DType::f32, {1, count, 1}, std::log(0.5));
    const Tensor rate = Tensor::full(DType::f32, {1, count, 1}, 0.5);
    return layer({ones, ones, floats({1, count, 1}, values), past, halving, rate});
  };
  // Each state is a quarter of the last one, and half of the value.
  check_close(steps({8, 2, 4}, {}), {floats({1, 3, 1}, {4, 2, 2.5}), floats({1, 1, 1, 1}, {2.5})});
  check_close({steps({4}, steps({8, 2}, {})[1])[0]}, {floats({1, 1, 1}, {2.5})});
}

TEST_CASE("a causal convolution keeps the steps that the next input needs") {
  const Layer layer{"CausalConvWithState", {}, {"y", "state"}, 27};
  const Tensor weights = floats({1, 1, 3}, {100, 10, 1});
  const Tensors first = layer({floats({1, 1, 1}, {1}), weights});
  check_close(first, {floats({1, 1, 1}, {1}), floats({1, 1, 2}, {0, 1})});
  check_close(layer({floats({1, 1, 2}, {2, 3}), weights, {}, first[1]}),
              {floats({1, 1, 2}, {12, 123}), floats({1, 1, 2}, {2, 3})});
}

TEST_CASE("each token gets its own experts, whichever of them are idle") {
  const Message moe = node("MoE", {"x", "scores", "first", "", "second"}, {"y"},
                           {integer("k", 2), integer("normalize_routing_weights", 1),
                            text("activation_type", "identity")})
                          .add(7, "com.microsoft");
  const Message proto =
      graph({moe}, {value("x", {"tokens", 1}), value("scores", {"tokens", 4})}, {value("y")},
            {initialiser("first", floats({4, 1, 1}, {1, 10, 100, 1000})),
             initialiser("second", Tensor::full(DType::f32, {4, 1, 1}, 2))});
  const Model mixture(load_onnx(Folder().write("model.onnx", model(proto))));
  check_close(mixture.run({floats({2, 1}, {1, 2}), floats({2, 4}, {0, 1, 0, 1, 1, 1, 0, 0})}),
              {floats({2, 1}, {1010, 22})});
  check_close(mixture.run({floats({2, 1}, {1, 2}), floats({2, 4}, {1, 0, 1, 0, 1, 0, 1, 0})}),
              {floats({2, 1}, {101, 202})});
  CHECK(mixture.program().plan_count() == 1);
}

TEST_CASE("each of these families has its operators when it is named alone") {
  const auto has = [](const Registry& family, std::string_view name) {
    return detail::mappings_of<detail::onnx::Mapping>(family).contains(name);
  };
  CHECK(has(onnx_ops::fusions, "com.microsoft.FusedConv"));
  CHECK(has(onnx_ops::linear_attention, "LinearAttention"));
  CHECK(has(onnx_ops::experts, "com.microsoft.MoE"));
  CHECK(has(onnx_ops::opset_6, "opset6.Add"));
}

TEST_CASE("a fused convolution adds its residual before its activation") {
  const Tensor x = floats({1, 1, 1, 2}, {1, -3});
  const Tensor weights = floats({1, 1, 1, 1}, {2});
  check_close(microsoft("FusedConv", {text("activation", "Relu")})(
                  {x, weights, {}, floats({1, 1, 1, 2}, {-5, 7})}),
              {floats({1, 1, 1, 2}, {0, 1})});
  CHECK_ERROR(microsoft("FusedConv", {text("activation", "Wobble")})({x, weights}), "\"Wobble\"");
}

Graph image_decoder(const std::string& format, const Registry& registry = onnx_ops::all) {
  constexpr int u8 = 2;
  const Message decoder = node("ImageDecoder", {"file"}, {"y"}, {text("pixel_format", format)});
  const Message proto = graph({decoder}, {value("file", {"bytes"}, u8)}, {value("y")});
  return load_onnx(Folder().write("model.onnx", model(proto, 20)), registry);
}

Tensors file_of(const std::string& bytes) {
  return {Tensor::of({std::ssize(bytes)}, std::vector<std::uint8_t>(bytes.begin(), bytes.end()))};
}

TEST_CASE("an image is decoded in each order of colours, and a bad one does no harm" * may_skip()) {
  if (!can_decode_images()) return skip("Leptonica is not installed");
  const Tensors red_and_blue = file_of("P3\n2 1\n255\n200 0 0 0 0 100\n");
  const auto pixels = [&](const Graph& g) {
    return Model(g).run(red_and_blue)[0].to_vector<int>();
  };
  CHECK(pixels(image_decoder("RGB")) == std::vector{200, 0, 0, 0, 0, 100});
  CHECK(pixels(image_decoder("Grayscale")) == std::vector{60, 11});
  const Folder folder;
  save_onnx(image_decoder("BGR"), folder / "again.onnx");
  CHECK(pixels(load_onnx(folder / "again.onnx")) == std::vector{0, 0, 200, 100, 0, 0});

  const Model decoder(image_decoder("RGB"));
  CHECK(decoder.run(file_of("This is not an image."))[0].shape() == Ints{0, 0, 3});
  CHECK(decoder.run(file_of(""))[0].shape() == Ints{0, 0, 3});
  CHECK_ERROR(decoder.run(file_of("P6\n20 10\n255\nshort")), "damaged");
  const Model limited(
      image_decoder("RGB", Registry(onnx_ops::all).with_limits({.memory_bytes = 1 << 20})));
  CHECK_ERROR(limited.run(file_of("P6\n2000 1000\n255\nshort")), "limit");
}

}  // namespace
}  // namespace tenon::test
