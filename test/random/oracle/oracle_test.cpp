/// The oracle is a test too, so it is shown planted faults, and right answers of several kinds.

#include "oracle.hpp"

#include <cfloat>
#include <numeric>

#include <tenon/ops/builtins.hpp>

#include "support/support.hpp"

namespace tenon::test {
namespace {

using namespace ops;

constexpr float infinity = HUGE_VALF;

/// An oracle for a graph with one output, which `body` builds from an input of x's type.
Oracle oracle_of(const Tensor& x, const std::function<AnyValue(Graph&, AnyValue)>& body) {
  Graph g;
  g.output("y", body(g, g.input("x", x.type())));
  return {g, {x}};
}

Oracle oracle_of(const Tensor& x, const Op& op) {
  return oracle_of(x, [&](Graph& g, AnyValue input) { return g.value({g.add_node(op, {input})}); });
}

bool admits(const Oracle& oracle, const Tensor& y) {
  try {
    oracle.check({y});
    return true;
  } catch (const Error&) {
    return false;
  }
}

Tensor float_row(const std::vector<float>& values) { return floats({std::ssize(values)}, values); }

TEST_CASE("an element's bound comes from its own terms, not from its neighbours") {
  const Oracle oracle = oracle_of(floats({2, 2}, {1e6F, 3e6F, 0.1F, 0.2F}), ReduceSum{{1}, false});
  CHECK(admits(oracle, float_row({4e6F, 0.3F})));
  CHECK(!admits(oracle, float_row({4e6F, 0.300001F})));
  CHECK(!admits(oracle, doubles({4e6, 0.3})));
}

TEST_CASE("terms that cancel may be added in any order") {
  const Oracle oracle = oracle_of(float_row({1e8F, 1.5F, -1e8F}), ReduceSum{});
  for (const float sum : {0.0F, 1.5F}) CHECK(admits(oracle, float_row({sum})));
  CHECK(!admits(oracle, float_row({100})));
}

TEST_CASE("NaN and infinities are demanded where they belong, and refused elsewhere") {
  const Oracle oracle =
      oracle_of(floats({3, 2}, {NAN, 1, infinity, 1, 2, 1}), ReduceSum{{1}, false});
  CHECK(admits(oracle, float_row({NAN, infinity, 3})));
  CHECK(!admits(oracle, float_row({1, infinity, 3})));
  CHECK(!admits(oracle, float_row({NAN, NAN, 3})));
  CHECK(!admits(oracle, float_row({NAN, -infinity, 3})));
  CHECK(!admits(oracle, float_row({NAN, infinity, NAN})));
}

TEST_CASE("a sum may overflow only where its terms of one sign do") {
  const Oracle oracle = oracle_of(float_row({3e38F, 3e38F, -3e38F}), ReduceSum{});
  for (const float sum : {3e38F, infinity}) CHECK(admits(oracle, float_row({sum})));
  for (const float sum : {NAN, -infinity}) CHECK(!admits(oracle, float_row({sum})));
}

TEST_CASE("Winograd's error is allowed only where the method is, and never on zeros or integers") {
  const auto admits_error = [](std::int64_t channels, double pixel, double error) {
    const Tensor x = Tensor::full(DType::f32, {1, channels, 3, 3}, pixel);
    const Oracle oracle = oracle_of(x, [&](Graph& g, AnyValue input) {
      return g.add(Conv{}, input, g.constant(Tensor::full(DType::f32, x.shape(), 1)));
    });
    const double exact = pixel * static_cast<double>(x.size());
    return admits(oracle, Tensor::full(DType::f32, {1, 1, 1, 1}, exact + error));
  };
  CHECK(admits_error(16, 0.1, 1e-3));
  CHECK(!admits_error(16, 0.1, 1e-2));
  CHECK(!admits_error(15, 0.1, 1e-3));
  CHECK(!admits_error(16, 0, 1e-30));
  CHECK(!admits_error(16, 1, 2e-5));
}

TEST_CASE("a scale may be folded into the weights") {
  const Oracle oracle = oracle_of(float_row({7, 1}), [](Graph& g, AnyValue x) {
    return g.add(MatMul{}, x, g.constant(floats({2, 1}, {1, -7}))) * 0.1;
  });
  CHECK(admits(oracle, float_row({std::fma(7.0F, 0.1F, -7 * 0.1F)})));
  CHECK(!admits(oracle, float_row({1e-5F})));
}

TEST_CASE("a long sum must not be added in one run") {
  const std::vector terms(100'000, 0.1F);
  const Oracle oracle = oracle_of(float_row(terms), ReduceSum{});
  CHECK(admits(oracle, float_row({10'000})));
  CHECK(!admits(oracle, float_row({std::accumulate(terms.begin(), terms.end(), 0.0F)})));
}

TEST_CASE("a running sum of non-negative terms must not fall") {
  const Oracle oracle = oracle_of(float_row({0.1F, 0.2F, 0}), CumSum{});
  const float lower = std::nextafter(0.3F, 0.0F);
  CHECK(admits(oracle, float_row({0.1F, lower, 0.3F})));
  CHECK(!admits(oracle, float_row({0.1F, 0.3F, lower})));
}

TEST_CASE("the norm of a constant row must be zero") {
  const Oracle oracle = oracle_of(Tensor::full(DType::f32, {7}, 1234.567), Standardise{.axis = 0});
  CHECK(admits(oracle, Tensor(DType::f32, {7})));
  CHECK(!admits(oracle, Tensor::full(DType::f32, {7}, 1e-6)));
}

TEST_CASE("a half type is rounded at a cast and at the output, and not between") {
  const auto half = [](float value) { return float_row({value}).cast(DType::f16); };
  const Oracle wide =
      oracle_of(half(300), [](Graph& g, AnyValue x) { return g.add(Sqrt{}, x * x); });
  CHECK(admits(wide, half(300)));
  CHECK(!admits(wide, half(infinity)));
  const Oracle cast = oracle_of(float_row({2049}), [](Graph& g, AnyValue x) {
    return g.add<float>(Cast{}, g.add<f16>(Cast{}, x));
  });
  CHECK(admits(cast, float_row({2048})));
  CHECK(!admits(cast, float_row({2049})));
}

TEST_CASE("large integers must be exact") {
  constexpr std::int64_t large = std::int64_t{1} << 60;
  const Oracle oracle = oracle_of(Tensor::of<std::int64_t>({2}, {large, 1}), ReduceSum{{0}, false});
  CHECK(admits(oracle, Tensor::scalar(large + 1)));
  CHECK(!admits(oracle, Tensor::scalar(large)));
}

TEST_CASE("a discontinuity may go either way only where rounding reaches it") {
  const Oracle floors =
      oracle_of(float_row({10, 15}), [](Graph& g, AnyValue x) { return g.add(Floor{}, x * 0.1); });
  CHECK(admits(floors, float_row({0, 1})));
  CHECK(admits(floors, float_row({1, 1})));
  CHECK(!admits(floors, float_row({1, 2})));
  CHECK(floors.strictness().vacuous == 0.5);

  const Oracle tie = oracle_of(float_row({1, 2, 2}), ArgMax{0, false});
  CHECK(admits(tie, Tensor::scalar<std::int64_t>(1)));
  CHECK(!admits(tie, Tensor::scalar<std::int64_t>(2)));
}

TEST_CASE("each primitive's interval holds its results on all values of its arguments") {
  const std::vector<float> values{-infinity, -FLT_MAX, -90,     -3,       -1.5F, -1,   -0.3F,
                                  -1e-40F,   0,        1e-40F,  0.3F,     1,     1.5F, 2,
                                  3,         90,       FLT_MAX, infinity, NAN};
  const auto three_from = [&](std::size_t first) {
    Interval x;
    for (const float value : std::span(values).subspan(first, 3)) x.include(value);
    return x;
  };
  for (int code = static_cast<int>(Primitive::neg); code < static_cast<int>(Primitive::where);
       ++code) {
    const auto primitive = static_cast<Primitive>(code);
    if (primitive >= Primitive::bit_and && primitive <= Primitive::bit_xor) continue;
    for (std::size_t i = 0; i + 2 < values.size(); ++i) {
      for (std::size_t j = 0; j + 2 < values.size(); ++j) {
        const Interval y = apply(primitive, DType::f32, three_from(i), three_from(j));
        for (std::size_t k = 0; k < 9; ++k) {
          const float a = values[i + k / 3];
          const float b = values[j + k % 3];
          REQUIRE_MESSAGE(y.contains(Interval::of_real(evaluate(primitive, a, b))), "primitive ",
                          code, " of ", a, " and ", b, " is not ", to_string(y));
        }
      }
    }
  }
}

TEST_CASE("a small error in any one element of a network's output is found") {
  const Tensor x = Tensor::random(DType::f32, {1, 3, 6, 6}, 1);
  Graph g;
  const auto features =
      g.add(Tanh{}, g.add(Conv{}, g.input<float>("x", x.shape()), weights(g, {4, 3, 3, 3})));
  const auto pooled =
      g.add(Flatten{}, g.add(MaxPool{.kernel = {2, 2}, .strides = {2, 2}}, features));
  g.output("y", g.add(Softmax{}, g.add(MatMul{}, pooled, weights(g, {16, 10}))));
  const Oracle oracle(g, {x});
  const Tensor right = run(g, {x})[0];
  CHECK(admits(oracle, right));
  for (std::int64_t i = 0; i < right.size(); ++i) {
    const Tensor wrong = right.clone();
    wrong.values<float>()[i] *= 1.0002F;
    CHECK(!admits(oracle, wrong));
  }
}

}  // namespace
}  // namespace tenon::test
