/// Each engine adds up many terms of one sign and about one size, which is where a running sum
/// drifts furthest: in single precision, by 1e-4 or more at these lengths.

#include "harness.hpp"

namespace tenon::detail::test {
namespace {

constexpr std::int64_t many = 300'007;

Tensor near_seven_tenths(const Ints& shape, std::uint64_t seed) {
  const Tensor values = Tensor::random(DType::f32, shape, seed, 0.003);
  for (float& value : values.values<float>()) value += 0.7F;
  return values;
}

void check_sums(Memory& memory, const Call& call, const Operand& y,
                const std::vector<double>& expected) {
  constexpr double tolerance = 2e-6;
  for (const auto& engines : back_ends()) {
    // cuDNN orders the sums of this gradient itself, so there is nothing of Tenon's to test.
    const bool has_cudnn = engines->device() && !engines->description().ends_with("without cuDNN");
    if (has_cudnn && std::holds_alternative<ConvWeightsCall>(call)) continue;
    INFO(engines->description(), ": ", to_string(y.shape));
    memory.run(*engines, call);
    const auto found = memory[y].values<float>();
    double worst = 0;
    for (std::size_t i = 0; i < expected.size(); ++i) {
      const double error = std::abs(found[i] / expected[i] - 1);
      if (!(error <= worst)) worst = error;
    }
    CHECK(worst <= tolerance);
  }
}

TEST_CASE("a deep product is accurate, however its factors lie") {
  for (const Ints& batch : {Ints{}, Ints{2}}) {
    for (const bool is_transposed : {false, true}) {
      constexpr std::int64_t side = 3;
      const Tensor a = near_seven_tenths(batch + Ints{side, many}, 1);
      const Tensor b = near_seven_tenths(batch + Ints{many, side}, 2);
      Memory memory;
      MatMulCall call{memory.variable(a), memory.variable(b),
                      memory.output(DType::f32, batch + Ints{side, side})};
      if (is_transposed) {
        call.a.strides = call.a.strides.slice(0, batch.size()) + Ints{1, side};
        call.b.strides = call.b.strides.slice(0, batch.size()) + Ints{1, many};
      }
      const std::int64_t a_step = call.a.strides.back();
      const std::int64_t b_step = call.b.strides[batch.size()];
      std::vector<double> expected(call.y.size());
      for (std::int64_t i = 0; i < call.y.size(); ++i) {
        const Ints matrix = unravel(i / side / side, batch);
        const float* row = &a.values<float>()[dot(matrix + Ints{i / side % side}, call.a.strides)];
        const float* column = &b.values<float>()[dot(matrix + Ints{0, i % side}, call.b.strides)];
        for (std::int64_t k = 0; k < many; ++k) {
          expected[i] += double{row[k * a_step]} * column[k * b_step];
        }
      }
      check_sums(memory, call, call.y, expected);
    }
  }
}

TEST_CASE("an epilogue follows the whole of a deep product") {
  Random random(1);
  for (int i = 0; i < 6; ++i) {
    const std::int64_t depth = random.between(8000, 20000);
    const Tensor a = random.integers(DType::f32, {2, depth});
    const Tensor b = random.integers(DType::f32, {depth, 5});
    Memory memory;
    MatMulCall call{memory.variable(a), Memory::constant(b), memory.output(DType::f32, {2, 5})};
    Values expected(10);
    for (std::int64_t j = 0; j < 10 * depth; ++j) {
      expected[j % 10] +=
          a.values<float>()[j % 10 / 5 * depth + j / 10] * b.values<float>()[j / 10 * 5 + j % 5];
    }
    call.epilogue = random_epilogue(random, memory, call.y, expected);
    memory.check_everywhere(call, call.y, tensor_of(DType::f32, call.y.shape, expected));
  }
}

TEST_CASE("long filters and windows are accurate") {
  constexpr std::int64_t taps = 50'000;
  constexpr std::int64_t pixels = 9;
  constexpr std::int64_t channels = 4;
  const Window window{.taps = {1, 1, taps}};
  const Tensor x = near_seven_tenths({1, 1, 1, taps + pixels - 1, channels}, 1);
  Memory memory;
  const Operand input = memory.variable(x);
  const Operand y = memory.output(DType::f32, {1, 1, 1, pixels, channels});
  const auto convolved = [&](const Tensor& weights) {
    const std::int64_t read = weights.shape().back();
    const auto xs = x.values<float>();
    const auto ws = weights.values<float>();
    std::vector<double> sums(y.size());
    for (std::int64_t i = 0; i < y.size(); ++i) {
      const std::int64_t filter = i % channels;
      for (std::int64_t k = 0; k < taps * read; ++k) {
        const std::int64_t channel = read == 1 ? filter : k % read;
        sums[i] += double{xs[(i / channels + k / read) * channels + channel]} *
                   ws[filter * taps * read + k];
      }
    }
    return sums;
  };
  for (const std::int64_t groups : {std::int64_t{1}, channels}) {
    const Tensor weights = near_seven_tenths({channels, 1, 1, taps, channels / groups}, 2);
    check_sums(memory, ConvCall{input, Memory::constant(weights), {}, y, window, groups}, y,
               convolved(weights));
  }
  std::vector<double> means = convolved(Tensor::full(DType::f32, {channels, 1, 1, taps, 1}, 1));
  for (double& mean : means) mean /= taps;
  check_sums(memory, PoolCall{PoolCall::Kind::mean, input, y, window}, y, means);
}

TEST_CASE("the gradient of weights is accurate over many pixels") {
  constexpr std::int64_t channels = 2;
  const Tensor x = near_seven_tenths({1, 1, 1, many + 1, channels}, 1);
  const Tensor gradient = near_seven_tenths({1, 1, 1, many, channels}, 2);
  for (const std::int64_t groups : {std::int64_t{1}, channels}) {
    Memory memory;
    const ConvWeightsCall call{memory.variable(x), memory.variable(gradient),
                               memory.output(DType::f32, {channels, 1, 1, 2, channels / groups}),
                               Window{.taps = {1, 1, 2}}, groups};
    std::vector<double> expected(call.y.size());
    for (std::int64_t i = 0; i < call.y.size(); ++i) {
      const Ints at = unravel(i, call.y.shape);
      const float* inputs = &x.values<float>()[at[3] * channels + (groups == 1 ? at[4] : at[0])];
      const float* slopes = &gradient.values<float>()[at[0]];
      for (std::int64_t k = 0; k < many * channels; k += channels) {
        expected[i] += double{inputs[k]} * slopes[k];
      }
    }
    check_sums(memory, call, call.y, expected);
  }
}

TEST_CASE("many rows scattered into one, or windows over one pixel, add up accurately") {
  Memory memory;
  const Operand total = memory.output(DType::f32, {1, 1, 1});
  const ScatterCall scatter{memory.variable(Tensor::full(DType::f32, {1, many, 1}, 0.7)),
                            memory.variable(Tensor(DType::i64, {many})), total};
  check_sums(memory, scatter, total, {double{0.7F} * many});

  constexpr std::int64_t taps = 3000;
  const Operand pixel = memory.output(DType::f32, {1, 1, 1, 1, 1});
  const UnpoolCall unpool{
      PoolCall::Kind::mean,
      memory.output(DType::f32, pixel.shape),
      memory.variable(Tensor::full(DType::f32, {1, 1, 1, taps, 1}, 0.7)),
      pixel,
      {.taps = {1, 1, taps}, .pad_begin = {0, 0, taps - 1}, .pad_end = {0, 0, taps - 1}}};
  check_sums(memory, unpool, pixel, {double{0.7F} * taps});
}

TEST_CASE("the mean of equal numbers is that number") {
  for (const Ints& shape : {Ints{3, 768, 1}, {2, 777, 5}, {1, many, 1}, {1, 70'001, 3}}) {
    for (const float value : {0.1F, 1234.567F, -3e38F}) {
      Memory memory;
      const ReduceCall call{ReduceCall::Kind::mean,
                            memory.variable(Tensor::full(DType::f32, shape, value)),
                            memory.output(DType::f32, {shape[0], shape[2]})};
      memory.check_everywhere(call, call.y, Tensor::full(DType::f32, call.y.shape, value));
    }
  }
}

}  // namespace
}  // namespace tenon::detail::test
