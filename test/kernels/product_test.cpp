#include "harness.hpp"
#include "support/skip.hpp"

namespace tenon::detail::test {
namespace {

void check_matmul(Random& random, DType dtype, const Ints& batch, std::int64_t m, std::int64_t k,
                  std::int64_t n) {
  Memory memory;
  const auto viewed = [&](Operand operand) {
    for (int i = 0; i < batch.size(); ++i) {
      if (operand.shape[i] == 1) operand.strides[i] = 0;
      operand.shape[i] = batch[i];
    }
    if (random.one_in(2)) {
      operand.strides[batch.size()] = 1;
      operand.strides.back() = operand.shape[batch.size()];
    }
    return operand;
  };
  const auto some_of_batch = [&] {
    Ints shape = batch;
    for (std::int64_t& size : shape) size = random.one_in(2) ? 1 : size;
    return shape;
  };
  const Tensor a = random.integers(dtype, some_of_batch() + Ints{m, k});
  const Tensor b = random.integers(dtype, some_of_batch() + Ints{k, n});
  // NaN must reach its whole row of the output, through any clamp, and no other row.
  if (dtype == DType::f32 && k > 0 && m > 1) a.values<float>()[0] = NAN;
  MatMulCall call{viewed(memory.variable(a)),
                  viewed(random.one_in(2) ? memory.variable(b) : Memory::constant(b)),
                  memory.output(dtype, batch + Ints{m, n})};

  const Values left = a.to_vector<c128>();
  const Values right = b.to_vector<c128>();
  Values expected(call.y.size());
  for (std::int64_t i = 0; i < call.y.size(); ++i) {
    const Ints matrix = unravel(i / n / m, batch);
    const std::int64_t row = dot(matrix + Ints{i / n % m}, call.a.strides);
    const std::int64_t column = dot(matrix + Ints{0, i % n}, call.b.strides);
    for (std::int64_t j = 0; j < k; ++j) {
      expected[i] +=
          left[row + j * call.a.strides.back()] * right[column + j * call.b.strides[batch.size()]];
    }
  }
  call.epilogue = random_epilogue(random, memory, call.y, expected);
  memory.check_everywhere(call, call.y, tensor_of(dtype, call.y.shape, expected));
}

Values naive_conv(const ConvCall& call, const Tensor& input, const Tensor& filters) {
  const auto x = input.to_vector<double>();
  const auto weights = filters.to_vector<double>();
  Values y(call.y.size());
  for_each_term(call.window, call.groups, call.x.shape, call.y.shape,
                [&](auto in, auto weight, auto out) { y[out] += x[in] * weights[weight]; });
  return y;
}

void check_conv(Random& random, DType dtype, std::int64_t groups, const Window& window,
                const Ints& x_shape, const Ints& y_shape) {
  const std::int64_t channels = x_shape.back() / groups;
  const std::int64_t filters = y_shape.back() / groups;
  Memory memory;
  const Tensor x = random.integers(dtype, x_shape);
  const Tensor weights =
      random.integers(dtype, Ints{groups * filters} + Ints::from(window.taps) + Ints{channels});
  ConvCall call{memory.variable(x),
                random.one_in(2) ? memory.variable(weights) : Memory::constant(weights),
                std::nullopt,
                memory.output(dtype, y_shape),
                window,
                groups};
  Values expected = naive_conv(call, x, weights);
  if (!random.one_in(3)) {
    const Tensor bias = random.integers(dtype, {groups * filters});
    const Values values = bias.to_vector<c128>();
    for (std::size_t i = 0; i < expected.size(); ++i) expected[i] += values[i % values.size()];
    call.bias = Memory::constant(bias);
  }
  call.epilogue = random_epilogue(random, memory, call.y, expected);
  memory.check_everywhere(call, call.y, tensor_of(dtype, y_shape, expected));
}

void check_conv(Random& random, DType dtype, std::int64_t groups, std::int64_t channels,
                std::int64_t filters) {
  Ints x, y;
  const Window window = random.window(x, y, groups * channels, groups * filters);
  check_conv(random, dtype, groups, window, x, y);
}

TEST_CASE("matrix products equal the definition") {
  Random random(1);
  for (int i = 0; i < 200; ++i) {
    CAPTURE(i);
    const DType dtype =
        i < 110 ? DType::f32
                : random.among({DType::f64, DType::i64, DType::u64, DType::c64, DType::c128});
    const Ints batch = random.among<Ints>({{}, {}, {3}, {2, 3}});
    const std::int64_t m = random.between(1, 30);
    const std::int64_t k = random.one_in(10) ? 0 : random.between(1, 40);
    check_matmul(random, dtype, batch, m, k, random.between(1, 140));
  }
}

TEST_CASE("matrix products that are cut along rows, depth and columns") {
  Random random(2);
  for (int i = 0; i < 4; ++i) {
    check_matmul(random, DType::f32, {}, 301, 19, 70);
    check_matmul(random, DType::f32, {2}, 7, 4500, 33);
    check_matmul(random, DType::f32, {}, 9, 260, 601);
    check_matmul(random, DType::f32, {}, 1, 512, 1000);
    check_matmul(random, DType::f64, {}, 9, 600, 101);
    check_matmul(random, DType::c128, {}, 101, 2300, 4);
    check_matmul(random, DType::c64, {}, 9, 300, 101);
  }
}

TEST_CASE("a single row times several panels at once") {
  Random random(22);
  for (const DType dtype : {DType::f32, DType::f64, DType::c64}) {
    check_matmul(random, dtype, {2}, 1, 7, 64);
    check_matmul(random, dtype, {}, 1, 300, 531);
  }
  check_matmul(random, DType::f32, {}, 1, 9000, 256);
}

TEST_CASE("convolutions equal the definition") {
  Random random(3);
  for (int i = 0; i < 200; ++i) {
    CAPTURE(i);
    const std::int64_t groups = random.among({1, 1, 1, 2, 3});
    const std::int64_t channels = random.among({0, 1, 2, 3, 3, 8, 17, 21});
    const std::int64_t filters = random.between(1, 70 / groups);
    check_conv(random, i < 180 ? DType::f32 : DType::f64, groups, channels, filters);
  }
}

TEST_CASE("convolutions with one deep filter in each group") {
  Random random(41);
  for (int i = 0; i < 40; ++i) {
    CAPTURE(i);
    check_conv(random, DType::f32, random.among({1, 1, 3}), random.among({16, 37, 64, 300}), 1);
  }
  // Evenly spaced rows, in one slice and in enough to need totals.
  for (const std::int64_t channels : {32, 3000})
    check_conv(random, DType::f32, 1, {.taps = {1, 1, 3}}, {1, 1, 1, 42, channels},
               {1, 1, 1, 40, 1});
}

TEST_CASE("narrow products of evenly spaced rows") {
  Random random(21);
  for (int i = 0; i < 60; ++i) {
    CAPTURE(i);
    const std::int64_t rows = random.between(1, 300);
    const std::int64_t depth = random.among({1, 1, 3, 8, 16});
    const std::int64_t columns = random.between(1, 17);
    check_matmul(random, DType::f32, {}, rows, depth, columns);
    const Window line{.taps = {1, 1, random.between(1, 8)},
                      .stride = {1, 1, random.between(1, 2)},
                      .dilation = {1, 1, random.between(1, 3)}};
    const std::int64_t length =
        (rows - 1) * line.stride[2] + (line.taps[2] - 1) * line.dilation[2] + 1;
    check_conv(random, DType::f32, 1, line, {1, 1, 1, length, depth}, {1, 1, 1, rows, columns});
  }
}

TEST_CASE("convolutions that are cut along their depth") {
  Random random(4);
  for (int i = 0; i < 4; ++i) {
    check_conv(random, DType::f32, 1, 200, 67);
    check_conv(random, DType::f32, 1, 2100, 16);
  }
}

TEST_CASE("chains of slices end wherever the sums move into totals") {
  Random random(31);
  for (const std::int64_t slices : {2, 8, 9, 33, 34, 49, 50}) {
    CAPTURE(slices);
    check_matmul(random, DType::f32, {}, 13, slices * 256 - 3, 19);
    check_matmul(random, DType::f32, {}, 11, slices * 256, 16);
  }
}

TEST_CASE("depthwise convolutions equal the definition") {
  Random random(5);
  for (int i = 0; i < 100; ++i) {
    CAPTURE(i);
    check_conv(random, DType::f32, random.between(1, i < 90 ? 40 : 300), 1, 1);
  }
}

TEST_CASE("depthwise convolutions with the usual square kernels") {
  Random random(6);
  for (int i = 0; i < 80; ++i) {
    CAPTURE(i);
    const std::int64_t side = random.among({3, 5});
    const std::int64_t channels = random.among({16, 21, 32});
    Window window{.taps = {1, side, side}};
    Ints x{2, 1, 0, 0, channels};
    Ints y = x;
    for (const int axis : {1, 2}) {
      window.stride[axis] = random.between(1, 2);
      window.pad_begin[axis] = random.between(0, side);
      window.pad_end[axis] = random.between(0, side);
      const std::int64_t padding = window.pad_begin[axis] + window.pad_end[axis];
      x[axis + 1] = std::max(random.between(1, axis == 1 ? 5 : 24), side - padding);
      y[axis + 1] = (x[axis + 1] + padding - side) / window.stride[axis] + 1;
    }
    check_conv(random, DType::f32, channels, window, x, y);
  }
}

TEST_CASE("packed weights neither keep their source alive nor outlive its contents") {
  if (supported_isas().back() == Isa::portable) return tenon::test::skip("nothing is packed here");
  const auto engines = cpu_engines(supported_isas().back(), 1);
  Memory memory;
  const Operand a = memory.variable(Tensor::full(DType::f32, {1, 4}, 1));
  const Operand y = memory.output(DType::f32, {1, 1});
  std::array<float, 4> reused{};
  Scratch scratch(0);
  const auto prepare = [&](float weight, const std::shared_ptr<int>& owner) {
    reused.fill(weight);
    const Tensor b = Tensor::borrow(DType::f32, {4, 1}, reused.data(), owner);
    return engines->prepare(MatMulCall{a, Memory::constant(b), y}, scratch);
  };
  const auto result_of = [&](const Step& step) {
    memory.run(step, scratch.end());
    return memory[y].values<float>()[0];
  };

  auto owner = std::make_shared<int>();
  const Step first = prepare(1, owner);
  // Only a shared packing can still hold the first weights.
  CHECK(result_of(prepare(2, owner)) == 4);
  CHECK(owner.use_count() == 1);
  owner.reset();
  CHECK(result_of(prepare(3, std::make_shared<int>())) == 12);
  CHECK(result_of(first) == 4);
}

}  // namespace
}  // namespace tenon::detail::test
