/// The kernels that do the work of several nodes, or do it another way, against the portable ones.

#include <numbers>

#include <tenon/ops/builtins.hpp>

#include "runtime/tuned.hpp"

namespace tenon::test {
namespace {

using namespace ops;

constexpr float infinity = std::numeric_limits<float>::infinity();

TEST_CASE("large images pass through convolutions and pooling in bands") {
  Graph g;
  const auto conv = [&](const AnyValue& x, Conv op, const Ints& filters) {
    op.channels = Channels::last;
    return g.add(op, x, weights(g, filters), weights(g, {filters[0]}));
  };
  AnyValue x = g.input<float>("x", {2, 75, 67, 3});
  x = conv(x, {.pads = {1, 1, 1, 1}}, {52, 3, 3, 3});
  x = conv(x * g.add(Sigmoid{}, x), {.pads = {2, 1, 0, 1}, .groups = 52}, {52, 3, 3, 1});
  x = conv(g.add(Relu{}, x), {.dilations = {3, 1}, .pads = {4, 0, 0, 0}, .groups = 2},
           {50, 2, 1, 26});
  x = g.add(
      MaxPool{.kernel = {3, 2}, .strides = {2, 2}, .channels = Channels::last, .ceil_mode = true},
      x + g.input<float>("residual", x.shape()));
  g.output("y", x);
  check_tuned(g, "Conv+Sigmoid+Mul+Conv+Relu+Conv+Add+MaxPool");
}

TEST_CASE("threads share the bands of a batch that does not divide among them") {
  Graph g;
  AnyValue x = g.input<float>("x", {5, 61, 67, 2});
  x = g.add(Conv{.pads = {1, 1, 1, 1}, .channels = Channels::last}, x, weights(g, {32, 3, 3, 2}));
  g.output("y", g.add(MaxPool{.kernel = {3, 3}, .channels = Channels::last}, x));
  const Tensors inputs = random_inputs(g);
  check_tuned(g, inputs, "Conv+MaxPool");
  if (supported_isas().back() == Isa::portable) return;
  Context context(compile(g, {cpu({.threads = 3})}));
  CHECK(steps_of(context, inputs) == "Conv+MaxPool");
}

TEST_CASE("Winograd's method agrees with the definition, and can be switched off") {
  struct Case {
    Ints x;
    std::int64_t filters;
    Ints pads;
  };
  for (const auto& [shape, filters, pads] : {Case{{1, 7, 7, 48}, 37, {1, 1, 1, 1}},
                                             {{2, 14, 13, 208}, 170, {1, 1, 1, 1}},
                                             {{1, 14, 9, 272}, 245, {1, 1, 1, 1}},
                                             {{2, 31, 26, 37}, 150, {0, 2, 1, 0}},
                                             {{1, 90, 64, 32}, 32, {1, 1, 1, 1}}}) {
    Graph g;
    AnyValue y = g.add(Conv{.pads = pads, .channels = Channels::last}, g.input<float>("x", shape),
                       weights(g, {filters, 3, 3, shape.back()}), weights(g, {filters}));
    y = g.add(Relu{}, y + g.input<float>("residual", y.shape()));
    g.output("y", filters == 150 ? g.add(Neg{}, y) : y);
    const Tensors inputs = random_inputs(g);
    check_tuned(g, inputs, {}, 3e-5);
    const Tensors direct = run(g, inputs, {cpu({.threads = 1, .winograd = false})});
    check_close(direct, run_reference(g, inputs), 2e-6);
    if (supported_isas().back() != Isa::portable) CHECK(run(g, inputs, {cpu({1})}) != direct);
  }
}

TEST_CASE("sigmoid, SiLU and GELU keep their bounds in every spelling") {
  using Curve = AnyValue (*)(const AnyValue&);
  const Curve curves[] = {
      [](const AnyValue& x) -> AnyValue { return x.graph().add(Sigmoid{}, x); },
      [](const AnyValue& x) -> AnyValue { return x.graph().add(Sigmoid{}, x) * x; },
      [](const AnyValue& x) -> AnyValue { return x / (x.graph().add(Exp{}, -x) + 1); },
      [](const AnyValue& x) -> AnyValue { return x.graph().add(Gelu{}, x); },
      [](const AnyValue& x) -> AnyValue {
        return x.graph().add(Gelu{Gelu::Approximation::tanh}, x);
      },
      [](const AnyValue& x) -> AnyValue {
        return x * (x.graph().add(Erf{}, x / std::numbers::sqrt2) + 1) * 0.5;
      },
      // These two are no curve.
      [](const AnyValue& x) -> AnyValue { return x * (x.graph().add(Erf{}, x / 1.414) + 1) * 0.5; },
      [](const AnyValue& x) -> AnyValue { return x / (x.graph().add(Exp{}, -x) + 1.001); }};
  std::vector<float> values{NAN, infinity, -infinity, 1e30F, -1e30F, 88.5F, -88.5F, -200, 0};
  for (int i = -6000; i <= 6000; ++i) values.push_back(static_cast<float>(i) / 499);
  const Tensor x = floats({std::ssize(values)}, values);

  for (const Curve& curve : curves) {
    const auto apply = [&](const Tensor& input, Isa isa) {
      Graph g;
      g.output("y", curve(g.input("x", input.type())));
      return run(g, {input}, {cpu({1, isa})})[0].to_vector<double>();
    };
    const std::vector<double> exact = apply(x.cast(DType::f64), Isa::portable);
    for (const Isa isa : supported_isas()) {
      const std::vector<double> got = apply(x, isa);
      for (std::size_t i = 0; i < values.size(); ++i) {
        const bool same = got[i] == exact[i] || (std::isnan(got[i]) && std::isnan(exact[i]));
        if (same || std::abs(got[i] - exact[i]) <= 2.5e-7 * std::max(1.0F, std::abs(values[i])))
          continue;
        FAIL("curve ", &curve - curves, " of ", values[i], " is ", got[i], " on ", to_string(isa));
      }
    }
  }
}

TEST_CASE("contiguous slices and concatenations are not copied, and clobber nothing") {
  Graph g;
  const AnyValue x = g.input<float>("x", {4, 16});
  const AnyValue joined = g.add(Concat{}, std::vector<AnyValue>{-x, g.add(Exp{}, x)});
  const AnyValue middle = g.add(Slice{{2}, {7}}, joined);
  // Each could run in place, were it not for the other.
  g.output("whole", g.add(ReduceSum{{0}}, g.add(Abs{}, joined)));
  g.output("part", g.add(Sin{}, middle));
  check_tuned(g, "Neg Exp Abs ReduceSum Sin");

  const AnyValue kept = g.add(Cos{}, x);
  const AnyValue twice = g.add(Concat{}, std::vector{kept, kept, middle});
  g.output("twice", g.add(ReduceSum{{0}}, twice * twice) + kept);
  g.output("slice", middle);
  g.output("joined", joined);
  check_tuned(g, random_inputs(g), {});
}

}  // namespace
}  // namespace tenon::test
