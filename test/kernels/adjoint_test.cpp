#include <map>

#include "harness.hpp"

namespace tenon::detail::test {
namespace {

TEST_CASE("scattering equals the definition") {
  Random random(8);
  for (int i = 0; i < 60; ++i) {
    CAPTURE(i);
    const DType dtype =
        random.among({DType::f32, DType::f64, DType::i64, DType::u64, DType::c64, DType::c128});
    const std::int64_t outer = random.among({1, 1, 2, 5});
    const std::int64_t extent = random.between(1, 9);
    const std::int64_t picks = random.between(0, 30);
    const std::int64_t inner = random.among({1, 3, 70, 2500});
    const Tensor x = random.integers(dtype, {outer, picks, inner});
    const Tensor indices(DType::i64, {picks});
    for (std::int64_t& index : indices.values<std::int64_t>()) {
      index = random.between(-extent, extent - 1);
    }
    Memory memory;
    const ScatterCall call{memory.variable(x), memory.variable(indices),
                           memory.output(dtype, {outer, extent, inner})};
    const Values values = x.to_vector<c128>();
    Values expected(call.y.size());
    for (std::int64_t from = 0; from < x.size(); ++from) {
      Ints at = unravel(from, x.shape());
      at[1] = (indices.values<std::int64_t>()[at[1]] + extent) % extent;
      expected[dot(at, call.y.strides)] += values[from];
    }
    memory.check_everywhere(call, call.y, tensor_of(dtype, call.y.shape, expected));
  }
}

TEST_CASE("scattering refuses an index that is out of range") {
  for (const int index : {3, -4}) {
    Memory memory;
    const ScatterCall call{memory.output(DType::f32, {1, 1, 2}),
                           memory.variable(Tensor::full(DType::i64, {1}, index)),
                           memory.output(DType::f32, {1, 3, 2})};
    CHECK_THROWS_WITH_AS(memory.run(*back_ends().back(), call), doctest::Contains("out of range"),
                         Error);
  }
}

/// Checks both gradients of one random convolution.
void check_conv_gradients(Random& random, DType dtype, std::int64_t groups, std::int64_t channels,
                          std::int64_t filters, std::int64_t images = 1) {
  Ints x_shape, y_shape;
  const Window window = random.window(x_shape, y_shape, groups * channels, groups * filters);
  y_shape[0] = x_shape[0] *= images;
  const Ints w_shape = Ints{groups * filters} + Ints::from(window.taps) + Ints{channels};
  const Tensor x = random.integers(dtype, x_shape);
  const Tensor w = random.integers(dtype, w_shape);
  const Tensor dy = random.integers(dtype, y_shape);

  const auto xs = x.to_vector<double>();
  const auto ws = w.to_vector<double>();
  const auto dys = dy.to_vector<double>();
  Values dx(x.size());
  Values dw(w.size());
  for_each_term(window, groups, x_shape, y_shape, [&](auto in, auto weight, auto out) {
    dx[in] += ws[weight] * dys[out];
    dw[weight] += xs[in] * dys[out];
  });

  Memory memory;
  const Operand gradient = memory.variable(dy);
  ConvTransposeCall transposed{gradient,
                               random.one_in(2) ? memory.variable(w) : Memory::constant(w),
                               memory.output(dtype, x_shape), window, groups};
  transposed.epilogue = random_epilogue(random, memory, transposed.y, dx);
  memory.check_everywhere(transposed, transposed.y, tensor_of(dtype, x_shape, dx));
  if (filters == 0) return;
  const ConvWeightsCall weights{memory.variable(x), gradient, memory.output(dtype, w_shape), window,
                                groups};
  memory.check_everywhere(weights, weights.y, tensor_of(dtype, w_shape, dw));
}

TEST_CASE("the gradients of convolutions equal the definition") {
  Random random(9);
  for (int i = 0; i < 150; ++i) {
    CAPTURE(i);
    const std::int64_t groups = random.among({1, 1, 1, 2, 3});
    const std::int64_t channels = random.between(1, random.among({3, 70}) / groups);
    const std::int64_t filters = random.among({0, 1, 2, 3, 8, 17, 21});
    check_conv_gradients(random, i < 130 ? DType::f32 : DType::f64, groups, channels, filters);
  }
}

TEST_CASE("the gradients of wide, long and depthwise convolutions") {
  Random random(10);
  for (int i = 0; i < 4; ++i) {
    CAPTURE(i);
    check_conv_gradients(random, DType::f32, 1, 67, 300);
    check_conv_gradients(random, DType::f32, 1, 160, 5, 3);
    check_conv_gradients(random, DType::f32, 1, 128, 9, 3);
    check_conv_gradients(random, DType::f32, 2, 24, 70, 3);
    check_conv_gradients(random, DType::f32, 1, 5, 18, 60);
    check_conv_gradients(random, DType::f32, 1, 1, 32, 60);
    check_conv_gradients(random, DType::f32, 19, 1, 1, 60);
  }
  for (int i = 0; i < 40; ++i)
    check_conv_gradients(random, DType::f32, random.between(1, 70), 1, 1);
}

/// How many taps of the window of output `position` are inside the input or its padding.
std::int64_t padded_taps(const UnpoolCall& call, std::int64_t position) {
  const Window& window = call.window;
  const Ints at = unravel(position, call.gradient.shape);
  std::int64_t count = 1;
  for (int axis = 0; axis < 3; ++axis) {
    const std::int64_t end = window.pad_begin[axis] + call.y.shape[axis + 1] + window.pad_end[axis];
    std::int64_t taps = window.taps[axis];
    while (taps > 0 &&
           at[axis + 1] * window.stride[axis] + (taps - 1) * window.dilation[axis] >= end) {
      --taps;
    }
    count *= taps;
  }
  return count;
}

TEST_CASE("the gradients of pooling equal the definition") {
  Random random(11);
  for (int i = 0; i < 150; ++i) {
    CAPTURE(i);
    const DType dtype = i < 120 ? DType::f32 : DType::f64;
    const std::int64_t channels = random.between(1, i % 10 == 0 ? 150 : 35);
    Ints x_shape, y_shape;
    const Window window = random.window(x_shape, y_shape, channels, channels);
    Values x = random.integers(dtype, x_shape).to_vector<c128>();
    for (c128& value : x) {
      if (random.one_in(20)) value = random.among({NAN, -INFINITY});
    }
    Memory memory;
    const UnpoolCall call{static_cast<PoolCall::Kind>(random.between(0, 2)),
                          memory.variable(tensor_of(dtype, x_shape, x)),
                          memory.output(dtype, y_shape), memory.output(dtype, x_shape), window};

    std::map<std::int64_t, std::vector<std::int64_t>> windows;
    for_each_term(window, channels, x_shape, y_shape,
                  [&](auto in, auto /*weight*/, auto out) { windows[out].push_back(in); });
    Values gradient(call.gradient.size(), 1);
    Values expected(x.size());
    for (const auto& [out, taps] : windows) {
      // Each share of a mean is whole, so that the order of adding them does not matter.
      const auto share = static_cast<double>(random.between(-3, 3));
      if (call.kind == PoolCall::Kind::max) {
        const auto rank = [&](std::int64_t in) {
          return std::isnan(x[in].real()) ? 100 : x[in].real();
        };
        expected[*std::ranges::max_element(taps, {}, rank)] += gradient[out] = share;
        continue;
      }
      const bool pads = call.kind == PoolCall::Kind::mean_with_padding;
      gradient[out] = share * static_cast<double>(pads ? padded_taps(call, out) : std::ssize(taps));
      for (const std::int64_t in : taps) expected[in] += share;
    }
    UnpoolCall filled = call;
    filled.gradient = memory.variable(tensor_of(dtype, y_shape, gradient));
    memory.check_everywhere(filled, call.y, tensor_of(dtype, x_shape, expected));
  }
}

}  // namespace
}  // namespace tenon::detail::test
