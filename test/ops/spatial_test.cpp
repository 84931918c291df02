#include <numeric>

#include <tenon/ops/convolution.hpp>
#include <tenon/ops/pooling.hpp>
#include <tenon/ops/resize.hpp>
#include <tenon/ops/sampling.hpp>

#include "support/apply.hpp"

namespace tenon::test {
namespace {

using namespace ops;

Tensor line(const std::vector<float>& values) { return floats({1, 1, std::ssize(values)}, values); }

TEST_CASE("ConvTranspose cuts the odd unit of its excess where auto_pad says") {
  const Tensors inputs{line({1, 10}), line({1, 2, 3})};
  check_gives(ConvTranspose{.strides = {2}, .auto_pad = AutoPad::same_upper}, inputs,
              line({1, 2, 13, 20}));
  check_gives(ConvTranspose{.strides = {2}, .auto_pad = AutoPad::same_lower}, inputs,
              line({2, 13, 20, 30}));
  check_gives(ConvTranspose{.strides = {2}, .output_padding = {1}, .sizes = {5}}, inputs,
              line({2, 13, 20, 30, 0}));
}

TEST_CASE("LpPool does not scale up a last window that is short") {
  check_gives(LpPool{.kernel = {2}, .strides = {2}, .ceil_mode = true}, {line({3, -4, 2})},
              line({5, 2}));
}

TEST_CASE("MaxUnpool puts each maximum back, even in an image that pooling cropped") {
  const Tensor x = floats({1, 2, 3}, {-2, -1, 9, 5, 5, 9});
  const Tensor positions = applied(ArgMaxPool{{2}, {2}}, {x});
  CHECK(positions == integers({1, 2, 1}, {1, 3}));
  check_gives(MaxUnpool{.kernel = {2}, .strides = {2}, .shape = x.shape()},
              {applied(MaxPool{{2}, {2}}, {x}), positions}, floats({1, 2, 3}, {0, -1, 0, 5, 0, 0}));
}

TEST_CASE("Resize antialiases, keeps the aspect ratio, crops and saturates") {
  using enum Resize::Mode;
  check_gives(Resize{.sizes = {2}, .axes = {2}, .mode = linear, .antialias = true},
              {line({0, 8, 0, 0})}, line({3, 1}));
  check_gives(Resize{.sizes = {9, 2}, .aspect = Resize::Aspect::not_larger},
              {Tensor(DType::f32, {5, 4})}, Tensor(DType::f32, {3, 2}));
  check_gives(Resize{.sizes = {3},
                     .axes = {2},
                     .mode = linear,
                     .coordinates = Resize::Coordinates::tf_crop_and_resize,
                     .region = {0.25F, 1.25F},
                     .outside = -1},
              {line({0, 4, 8})}, line({2, 6, -1}));
  const Tensor edge =
      applied(Resize{.scales = {2}, .mode = cubic}, {Tensor::of<std::uint8_t>({2}, {0, 255})});
  CHECK(edge == Tensor::of<std::uint8_t>({4}, {0, 58, 197, 255}));
}

TEST_CASE("Resize rounds half types once") {
  const Resize op{.sizes = {11, 13}, .mode = Resize::Mode::cubic};
  for (const DType half : {DType::f16, DType::bf16}) {
    const Tensor x = Tensor::random(half, {5, 6}, 1);
    CHECK(applied(op, {x}) == applied(op, {x.cast(DType::f32)}).cast(half));
  }
}

TEST_CASE("AffineGrid puts a single pixel in the middle") {
  check_gives(AffineGrid{{1, 1, 1, 2}, true}, {floats({1, 2, 3}, {1, 0, 0, 0, 1, 0})},
              floats({1, 1, 2, 2}, {-1, 0, 1, 0}));
}

TEST_CASE("the mean of a large constant region is that constant") {
  const Tensor x = Tensor::full(DType::f32, {1, 1, 700, 700}, 0.1);
  check_close({applied(RoiAlign{}, {x, floats({1, 5}, {0, 0.3F, 0.3F, 699, 699})})},
              {floats({1, 1, 1, 1}, {0.1F})}, 2e-7);
}

TEST_CASE("RoiAlign pools each of many channels on its own") {
  const Tensor x = Tensor::random(DType::f32, {1, 150, 1, 1}, 1);
  check_gives(RoiAlign{}, {x, floats({1, 5}, {0, 0, 0, 1, 1})}, x);
}

TEST_CASE("GridSample pads as it is asked to") {
  using enum GridSample::Padding;
  const Tensors inputs{line({10, 20, 40}), floats({1, 3, 1}, {-1.5F, 0.5F, 3})};
  const auto mode = GridSample::Mode::linear;
  check_gives(GridSample{mode, zeros, true}, inputs, line({5, 30, 0}));
  check_gives(GridSample{mode, border, true}, inputs, line({10, 30, 40}));
  check_gives(GridSample{mode, reflection, true}, inputs, line({15, 30, 10}));
  check_gives(GridSample{mode, reflection, false}, inputs, line({12.5F, 35, 10}));
}

TEST_CASE("a DeformConv that moves nothing is a Conv") {
  const Tensor x = Tensor::random(DType::f32, {2, 4, 5, 6}, 1);
  const Tensor w = Tensor::random(DType::f32, {6, 2, 2, 3}, 2);
  check_gives(
      DeformConv{{2, 1}, {2, 1}, {1, 0, 1, 0}, 2, 4}, {x, w, Tensor(DType::f32, {2, 48, 3, 4})},
      applied(Conv{.strides = {2, 1}, .dilations = {2, 1}, .pads = {1, 0, 1, 0}, .groups = 2},
              {x, w}));
}

TEST_CASE("regions are pooled, and their gradients go back to the pixels that they read") {
  const Tensor x = floats({2, 1, 2, 2}, {0, 0, 0, 0, 1, 2, 4, 3});
  const Tensors inputs{x, floats({2, 5}, {1, 0, 0, 2, 2, 1, 8, 8, 9, 9})};
  check_gives(RoiAlign{1, 2}, inputs, floats({2, 1, 1, 2}, {2.5F, 2.5F, 0, 0}));
  check_close({slope(RoiAlign{1, 2}, inputs, 0)},
              {floats(x.shape(), {0, 0, 0, 0, 0.5F, 0.5F, 0.5F, 0.5F})});
  check_gives(MaxRoiPool{}, inputs, floats({2, 1, 1, 1}, {4, 0}));
  check_close({slope(MaxRoiPool{}, inputs, 0)}, {floats(x.shape(), {0, 0, 0, 0, 0, 0, 1, 0})});
  CHECK_ERROR(applied(RoiAlign{}, {x, floats({1, 5}, {2, 0, 0, 1, 1})}), "names image 2 of 2");
  CHECK_ERROR(applied(RoiAlign{}, {x, floats({1, 5}, {0, 0, 0, 1, NAN})}), "has an edge at");
}

TEST_CASE("RoiAlignGradient is the adjoint of RoiAlign") {
  const Tensor regions = floats({2, 5}, {1, 0.5F, 1, 9, 4.5F, 0, -3, 2, 3, 12});
  const Tensor x = Tensor::random(DType::f32, {2, 3, 6, 7}, 1);
  const Tensor y = Tensor::random(DType::f32, {2, 3, 2, 4}, 2);
  const auto dot = [](const Tensor& a, const Tensor& b) {
    return std::inner_product(a.values<float>().begin(), a.values<float>().end(),
                              b.values<float>().begin(), 0.0);
  };
  const RoiAlign forward{2, 4, 0.7F};
  const RoiAlignGradient adjoint{x.shape(), 0.7F};
  CHECK(dot(applied(forward, {x, regions}), y) ==
        doctest::Approx(dot(x, applied(adjoint, {y, regions}))));
  check_close({slope(adjoint, {y, regions}, 0)},
              {applied(forward, {Tensor::full(DType::f32, x.shape(), 1), regions})});
}

}  // namespace
}  // namespace tenon::test
