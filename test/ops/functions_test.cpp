/// `math`, `formula`, `cast`, `reshape` and subscripts, on the values of a graph.

#include <tenon/tenon.hpp>

#include "support/support.hpp"

namespace tenon::test {
namespace {

TEST_CASE("one lambda gives the same on numbers, as a formula and on values") {
  const auto f = [](auto x, auto y) {
    const auto gap = math::max(math::abs(x - y), 0.25) + math::clamp(y, -0.5, 0.5);
    return math::where(x > y, math::exp(x) * math::min(x, y), math::pow(gap, 2)) +
           math::fmod(math::tanh(y), 0.3);
  };
  Graph g;
  const Value<double> x = g.input<double>("x", {"n"});
  const Value<double> y = g.input<double>("y", {"n"});
  static_assert(std::is_same_v<decltype(f(x, y)), Value<double>>);
  static_assert(std::is_same_v<decltype(f(AnyValue(x), AnyValue(y))), AnyValue>);
  g.output("typed", f(x, y));
  g.output("untyped", f(AnyValue(x), AnyValue(y)));
  g.output("formula", formula(f, x, y));
  const Tensors inputs{Tensor::random(DType::f64, {40}, 1), Tensor::random(DType::f64, {40}, 2)};
  std::vector<double> expected(40);
  std::ranges::transform(inputs[0].values<double>(), inputs[1].values<double>(), expected.begin(),
                         f);
  check_close(run(g, inputs), Tensors(3, doubles(expected)), 1e-13);
}

TEST_CASE("numbers may stand on either side, and take the type of the value") {
  Graph g;
  const Value<float> x = g.input<float>("x", {3});
  g.output("", math::max(0, x));
  g.output("", math::pow(2, x));
  g.output("", math::where(x > 0, 1, -1));
  g.output("", math::min(cast<std::int64_t>(x), 1));
  g.output("", formula<bool>([](auto each) { return each == 0; }, x));
  check_close(
      run(g, {floats({3}, {-1, 0, 2})}),
      {floats({3}, {0, 0, 2}), floats({3}, {0.5, 1, 4}), Tensor::of<int>({3}, {-1, -1, 1}),
       Tensor::of<std::int64_t>({3}, {-1, 0, 1}), floats({3}, {0, 1, 0}).cast(DType::boolean)});
}

TEST_CASE("complex values are made and taken apart") {
  Graph g;
  const Value<float> x = g.input<float>("x", {2});
  const Value<c64> z = math::conj(math::complex(x, 4));
  for (const Value<float>& part : {math::abs(z), math::real(z), math::imag(z), math::imag(x)}) {
    g.output("", part);
  }
  check_close(run(g, {floats({2}, {3, 0})}), {floats({2}, {5, 4}), floats({2}, {3, 0}),
                                              floats({2}, {-4, -4}), floats({2}, {0, 0})});
}

TEST_CASE("reshape and subscripts take open sizes") {
  Graph g;
  const Value<float> rows = reshape(g.input<float>("x", {"n"}), {-1, 2});
  g.output("", rows[-1]);
  g.output("", rows[g.constant(Tensor::of<int>({2}, {1, 0}))]);
  g.output("", length(rows));
  CHECK(run(g, {floats({6}, {1, 2, 3, 4, 5, 6})}) == Tensors{floats({2}, {5, 6}),
                                                             floats({2, 2}, {3, 4, 1, 2}),
                                                             Tensor::scalar<std::int64_t>(3)});
}

TEST_CASE("functions refuse untyped values that do not suit them") {
  Graph g;
  const AnyValue real = g.input<float>("real", {2});
  const AnyValue whole = g.input<int>("whole", {2});
  CHECK_ERROR(math::exp(whole), "\"whole\" gives i32, but this function of math takes floating");
  CHECK_ERROR(math::max(real, whole), "\"whole\" gives i32, but the value beside it is f32");
  CHECK_ERROR(math::max(whole, 0.5), "a tensor of i32 cannot hold 0.5");
  CHECK_ERROR(math::where(real, real, 0), "the condition of math::where must be bool");
  CHECK_ERROR(math::max(real, AnyValue()), "this value is empty");
}

}  // namespace
}  // namespace tenon::test
