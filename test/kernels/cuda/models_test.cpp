/// ResNet-50 and MobileNetV2, as torchvision lays them out, with random weights and a small image.

#include <tenon/ops/builtins.hpp>

#include "gpu.hpp"

namespace tenon::test {
namespace {

using namespace ops;
using Layer = Value<float>;

/// A convolution and its batch normalisation.
Layer convolve(const Layer& x, std::int64_t filters, std::int64_t taps, std::int64_t stride = 1,
               std::int64_t groups = 1) {
  Graph& g = x.graph();
  const std::int64_t channels = x.shape()[1].size() / groups;
  const double deviation = std::sqrt(1.0 / static_cast<double>(channels * taps * taps));
  const auto w = g.constant<float>(
      Tensor::random(DType::f32, {filters, channels, taps, taps}, g.size(), deviation));
  const Conv conv{.strides = {stride, stride}, .pads = Ints::filled(4, taps / 2), .groups = groups};
  const auto ones = g.constant<float>(Tensor::full(DType::f32, {filters}, 1));
  return g.add(BatchNorm{}, g.add(conv, x, w), ones, weights(g, {filters}), weights(g, {filters}),
               ones);
}

void classify(const Layer& x) {
  Graph& g = x.graph();
  const Layer features = g.add(GlobalAveragePool{}, x);
  g.output("scores", g.add(Dense{1000}, features, weights(g, {1000, x.shape()[1].size()}),
                           weights(g, {1000})));
}

Graph resnet50() {
  Graph g;
  const auto relu = [&](const Layer& x) -> Layer { return g.add(Relu{}, x); };
  Layer x = relu(convolve(g.input<float>("image", {2, 3, 64, 64}), 64, 7, 2));
  x = g.add(MaxPool{.kernel = {3, 3}, .strides = {2, 2}, .pads = {1, 1, 1, 1}}, x);
  std::int64_t width = 64;
  for (const int blocks : {3, 4, 6, 3}) {
    for (int block = 0; block < blocks; ++block) {
      const std::int64_t stride = block == 0 && width > 64 ? 2 : 1;
      const Layer narrow = relu(convolve(relu(convolve(x, width, 1)), width, 3, stride));
      x = relu(convolve(narrow, 4 * width, 1) +
               (block == 0 ? convolve(x, 4 * width, 1, stride) : x));
    }
    width *= 2;
  }
  classify(x);
  return g;
}

Graph mobilenet_v2() {
  struct Stage {
    std::int64_t expansion, filters, blocks, stride;
  };
  constexpr Stage stages[] = {{1, 16, 1, 1}, {6, 24, 2, 2},  {6, 32, 3, 2}, {6, 64, 4, 2},
                              {6, 96, 3, 1}, {6, 160, 3, 2}, {6, 320, 1, 1}};
  Graph g;
  const auto relu6 = [&](const Layer& x) -> Layer { return g.add(Clip{0, 6}, x); };
  Layer x = relu6(convolve(g.input<float>("image", {2, 3, 64, 64}), 32, 3, 2));
  for (const Stage& stage : stages) {
    for (int block = 0; block < stage.blocks; ++block) {
      const std::int64_t wide = stage.expansion * x.shape()[1].size();
      Layer y = stage.expansion == 1 ? x : relu6(convolve(x, wide, 1));
      y = convolve(relu6(convolve(y, wide, 3, block == 0 ? stage.stride : 1, wide)), stage.filters,
                   1);
      x = block == 0 ? y : x + y;
    }
  }
  classify(relu6(convolve(x, 1280, 1)));
  return g;
}

TEST_CASE("ResNet-50 and MobileNetV2 run on the GPU alone, and equal the CPU") {
  for (const Graph& g : {resnet50(), mobilenet_v2()}) {
    const Tensors inputs = random_inputs(g);
    const Tensors expected = run(g, inputs);
    for (const Backend& backend : {gpu(), gpu_without_cudnn()}) {
      INFO(to_string(backend));
      check_close(run_on_gpu(g, inputs, {backend}), expected);
    }
  }
}

}  // namespace
}  // namespace tenon::test
