#include "harness.hpp"

namespace tenon::detail::test {
namespace {

using Values = std::vector<c128>;

/// A random chain of steps, some of which fit in registers, applied to `expected` as well.
std::optional<MapCall> random_epilogue(Random& random, Memory& memory, const Operand& y,
                                       Values& expected) {
  if (!is_float(y.dtype) || random.one_in(5)) return std::nullopt;
  MapCall call{{}, {y}, {y}};
  FormulaBuilder formula{y.dtype};
  const int sums = formula.load(0);
  const Values original = expected;
  int value = sums;

  const auto extend = [&](Primitive primitive, int other, const auto& other_at) {
    value = random.one_in(2) ? formula.apply(primitive, value, other)
                             : formula.apply(primitive, other, value);
    for (std::int64_t i = 0; i < y.size(); ++i) {
      expected[i] = evaluate<double>(primitive, expected[i].real(), other_at(i));
    }
  };
  const auto add_input = [&](const Ints& shape) {
    const Tensor tensor = random.integers(y.dtype, shape);
    Operand input = memory.variable(tensor);
    for (int i = 0; i < shape.size(); ++i) input.strides[i] *= shape[i] == 1 ? 0 : 1;
    input.shape = y.shape;
    call.inputs.push_back(input);
    const auto values = tensor.to_vector<double>();
    extend(Primitive::add, formula.load(static_cast<int>(call.inputs.size()) - 1),
           [&](std::int64_t i) { return values[dot(unravel(i, y.shape), input.strides)]; });
  };
  const auto use_literal = [&](Primitive primitive, double literal) {
    extend(primitive, formula.literal(literal), [=](std::int64_t) { return literal; });
  };

  const Ints leading = y.shape.slice(0, y.shape.size() - 1);
  if (random.one_in(8)) use_literal(Primitive::min, 9);
  if (random.one_in(8)) add_input(leading + Ints{1});
  if (random.one_in(2)) add_input(Ints::filled(leading.size(), 1) + Ints{y.shape.back()});
  if (random.one_in(2)) add_input(y.shape);
  if (random.one_in(2)) use_literal(Primitive::max, -2);
  if (random.one_in(2)) use_literal(Primitive::min, 6);
  if (random.one_in(4)) add_input(y.shape);
  if (random.one_in(4)) use_literal(Primitive::mul, 0.5);
  if (random.one_in(6)) extend(Primitive::add, sums, [&](auto i) { return original[i].real(); });
  call.formula = formula.returning(value);
  return call;
}

void check_matmul(Random& random, DType dtype, const Ints& batch, std::int64_t m, std::int64_t k,
                  std::int64_t n) {
  Memory memory;
  const auto broadcast = [&](Operand operand) {
    for (int i = 0; i < batch.size(); ++i) {
      if (operand.shape[i] == 1) operand.strides[i] = 0;
      operand.shape[i] = batch[i];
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
  MatMulCall call{broadcast(memory.variable(a)),
                  broadcast(random.one_in(2) ? memory.variable(b) : Memory::constant(b)),
                  memory.output(dtype, batch + Ints{m, n})};

  const Values left = a.to_vector<c128>();
  const Values right = b.to_vector<c128>();
  Values expected(call.y.size());
  for (std::int64_t i = 0; i < call.y.size(); ++i) {
    const Ints matrix = unravel(i / n / m, batch);
    const std::int64_t row = dot(matrix, call.a.strides) + i / n % m * k;
    const std::int64_t column = dot(matrix, call.b.strides) + i % n;
    for (std::int64_t j = 0; j < k; ++j) expected[i] += left[row + j] * right[column + j * n];
  }
  call.epilogue = random_epilogue(random, memory, call.y, expected);
  memory.check_everywhere(call, call.y, tensor_of(dtype, call.y.shape, expected));
}

Values naive_conv(const ConvCall& call, const Tensor& input, const Tensor& filters) {
  const auto x = input.to_vector<double>();
  const auto weights = filters.to_vector<double>();
  const Window& window = call.window;
  const Ints taps = Ints::from(window.taps);
  const std::int64_t channels = filters.shape().back();
  const std::int64_t count = filters.shape()[0];
  Values y(call.y.size());
  for (std::int64_t pixel = 0; pixel < call.y.size() / count; ++pixel) {
    for (std::int64_t t = 0; t < product(taps); ++t) {
      const Ints tap = unravel(t, taps);
      Ints at = unravel(pixel * count, call.y.shape);
      bool inside = true;
      for (int axis = 0; axis < 3; ++axis) {
        std::int64_t& i = at[axis + 1];
        i = i * window.stride[axis] + tap[axis] * window.dilation[axis] - window.pad_begin[axis];
        inside = inside && i >= 0 && i < call.x.shape[axis + 1];
      }
      for (std::int64_t f = 0; inside && f < count; ++f) {
        const std::int64_t first = dot(at, call.x.strides) + f / (count / call.groups) * channels;
        const std::int64_t weight = (f * product(taps) + t) * channels;
        for (std::int64_t c = 0; c < channels; ++c) {
          y[pixel * count + f] += x[first + c] * weights[weight + c];
        }
      }
    }
  }
  return y;
}

void check_conv(Random& random, DType dtype, std::int64_t groups, std::int64_t channels,
                std::int64_t filters) {
  Ints x_shape, y_shape;
  const Window window = random.window(x_shape, y_shape, groups * channels, groups * filters);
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

TEST_CASE("matrix products equal the definition") {
  Random random(1);
  for (int i = 0; i < 200; ++i) {
    CAPTURE(i);
    const DType dtype =
        i < 150 ? DType::f32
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
  }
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

TEST_CASE("convolutions that are cut along their depth") {
  Random random(4);
  for (int i = 0; i < 4; ++i) {
    check_conv(random, DType::f32, 1, 200, 67);
    check_conv(random, DType::f32, 1, 2100, 16);
  }
}

TEST_CASE("depthwise convolutions equal the definition") {
  Random random(5);
  for (int i = 0; i < 100; ++i) {
    CAPTURE(i);
    check_conv(random, DType::f32, random.between(1, i < 90 ? 40 : 300), 1, 1);
  }
}

TEST_CASE("packed weights neither keep their source alive nor outlive its contents") {
  if (supported_isas().back() == Isa::portable) return;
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
