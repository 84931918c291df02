#include "harness.hpp"

namespace tenon::detail::test {
namespace {

using Kind = ReduceCall::Kind;
constexpr double infinity = std::numeric_limits<double>::infinity();

/// Infinities saturate to the extreme integers when the result is converted.
c128 naive_reduce(Kind kind, const std::vector<c128>& values) {
  c128 total = kind == Kind::product ? 1 : 0;
  if (kind == Kind::min || kind == Kind::max) total = kind == Kind::min ? infinity : -infinity;
  for (const c128 value : values) {
    if (std::isnan(value.real())) return value;
    if (kind == Kind::sum || kind == Kind::mean) total += value;
    if (kind == Kind::product) total *= value;
    if (kind == Kind::min) total = std::min(total.real(), value.real());
    if (kind == Kind::max) total = std::max(total.real(), value.real());
  }
  return kind == Kind::mean ? total / static_cast<double>(values.size()) : total;
}

Tensor sometimes_with_nan(Random& random, const Tensor& x) {
  if (x.dtype() == DType::f32 && x.size() > 0 && random.one_in(3)) {
    x.values<float>()[random.between(0, x.size() - 1)] = NAN;
  }
  return x;
}

TEST_CASE("reductions equal the definition") {
  Random random(6);
  for (int i = 0; i < 300; ++i) {
    CAPTURE(i);
    const DType dtype =
        i < 200 ? DType::f32
                : random.among({DType::f64, DType::i64, DType::u64, DType::c64, DType::c128});
    const auto kind = static_cast<Kind>(random.between(0, is_complex(dtype) ? 2 : 4));
    const std::int64_t outer = random.between(1, 5);
    const std::int64_t inner = random.among({1, 1, 1, 3, 16, 37, 70, 300});
    const std::int64_t longest = kind == Kind::product ? 14 : 6000 / inner + 70;
    const std::int64_t n =
        random.one_in(10) ? 0 : random.between(1, random.among({longest, std::int64_t{14}}));
    const Tensor x = sometimes_with_nan(random, random.integers(dtype, {outer, n, inner}));

    const auto values = x.to_vector<c128>();
    std::vector<c128> expected;
    for (std::int64_t at = 0; at < outer * inner; ++at) {
      std::vector<c128> column(n);
      for (std::int64_t j = 0; j < n; ++j)
        column[j] = values[(at / inner * n + j) * inner + at % inner];
      expected.push_back(naive_reduce(kind, column));
    }
    Memory memory;
    const ReduceCall call{kind, memory.variable(x), memory.output(dtype, {outer, inner})};
    memory.check_everywhere(call, call.y, tensor_of(dtype, call.y.shape, expected));
  }
}

TEST_CASE("reductions that are cut into parts") {
  Random random(12);
  for (const DType dtype : {DType::f32, DType::f64, DType::c128}) {
    for (const Ints& shape : {Ints{1, 100'003, 1}, Ints{2, 3001, 37}, Ints{1, 401, 300}}) {
      const Tensor x = random.integers(dtype, shape);
      const Values values = x.to_vector<c128>();
      Values sums(shape[0] * shape[2]);
      for (std::int64_t i = 0; i < x.size(); ++i) {
        sums[i / shape[2] / shape[1] * shape[2] + i % shape[2]] += values[i];
      }
      Memory memory;
      const ReduceCall call{Kind::sum, memory.variable(x),
                            memory.output(dtype, {shape[0], shape[2]})};
      memory.check_everywhere(call, call.y, tensor_of(dtype, call.y.shape, sums));
    }
  }
}

TEST_CASE("long sums stay accurate") {
  constexpr std::int64_t n = 1'000'003;
  for (const std::int64_t inner : {1, 3}) {
    Memory memory;
    const ReduceCall call{Kind::mean, memory.variable(Tensor::full(DType::f32, {1, n, inner}, 0.1)),
                          memory.output(DType::f32, {1, inner})};
    for (const auto& engines : back_ends()) {
      memory.run(*engines, call);
      // Summed one by one in float, the mean is off by 1%.
      CHECK(std::abs(memory[call.y].values<float>()[0] / 0.1 - 1) < 2e-6);
    }
  }
}

c128 naive_pool(const PoolCall& call, const std::vector<c128>& x, std::int64_t position) {
  const Window& window = call.window;
  const Ints taps = Ints::from(window.taps);
  std::vector<c128> covered;
  for (std::int64_t t = 0; t < product(taps); ++t) {
    const Ints tap = unravel(t, taps);
    Ints at = unravel(position, call.y.shape);
    bool inside = true;
    bool padded = call.kind == PoolCall::Kind::mean_with_padding;
    for (int axis = 0; axis < 3; ++axis) {
      std::int64_t& i = at[axis + 1];
      i = i * window.stride[axis] + tap[axis] * window.dilation[axis] - window.pad_begin[axis];
      inside = inside && i >= 0 && i < call.x.shape[axis + 1];
      padded = padded && i < call.x.shape[axis + 1] + window.pad_end[axis];
    }
    if (inside || padded) covered.push_back(inside ? x[dot(at, call.x.strides)] : 0);
  }
  if (call.kind == PoolCall::Kind::max) return naive_reduce(Kind::max, covered);
  return covered.empty() ? 0 : naive_reduce(Kind::mean, covered);
}

TEST_CASE("pooling equals the definition") {
  Random random(7);
  for (int i = 0; i < 120; ++i) {
    CAPTURE(i);
    const DType dtype = i < 90 ? DType::f32 : random.among({DType::f64, DType::i64, DType::u64});
    const std::int64_t channels = random.between(1, i % 10 == 0 ? 150 : 35);
    Ints x_shape, y_shape;
    const Window window = random.window(x_shape, y_shape, channels, channels);
    const Tensor x = sometimes_with_nan(random, random.integers(dtype, x_shape));
    Memory memory;
    const PoolCall call{static_cast<PoolCall::Kind>(random.between(0, 2)), memory.variable(x),
                        memory.output(dtype, y_shape), window};
    const auto values = x.to_vector<c128>();
    std::vector<c128> expected(call.y.size());
    for (std::int64_t at = 0; at < call.y.size(); ++at) expected[at] = naive_pool(call, values, at);
    memory.check_everywhere(call, call.y, tensor_of(dtype, y_shape, expected));
  }
}

}  // namespace
}  // namespace tenon::detail::test
