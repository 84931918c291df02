/// The kernels that do the work of several nodes, or do it another way, against the portable ones.

#include <numbers>

#include <tenon/ops/builtins.hpp>

#include "ops/elementwise/formula.hpp"
#include "support/allocations.hpp"
#include "support/support.hpp"

namespace tenon::test {
namespace {

using namespace ops;

constexpr float infinity = std::numeric_limits<float>::infinity();

/// The operators of each step, as in "MatMul+Add RowNorm".
std::string steps_of(Context& context, const Tensors& inputs) {
  return detail::join(context.profile(inputs), " ", [](const Context::StepTime& time) {
    return time.step.substr(0, time.step.find(' '));
  });
}

/// On each vector instruction set and on 1 to 3 threads. `steps` are those of one thread.
void check_tuned(const Graph& g, const Tensors& inputs, std::optional<std::string> steps,
                 double tolerance = 1e-5) {
  const Tensors expected = run_reference(g, inputs);
  for (const Isa isa : supported_isas()) {
    for (int threads = 1; threads <= 3 && isa != Isa::portable; ++threads) {
      INFO(to_string(isa), " on ", threads, " threads");
      Context context(compile(g, {cpu({threads, isa})}));
      const Tensors outputs = context.run(inputs);
      check_close(outputs, expected, tolerance);
      const std::int64_t before = allocation_count();
      context.run(inputs, outputs);
      const std::int64_t allocated = allocation_count() - before;
      CHECK(allocated == 0);
      check_close(outputs, expected, tolerance);
      if (steps && threads == 1) CHECK(steps_of(context, inputs) == *steps);
    }
  }
}

void check_tuned(const Graph& g, const std::string& steps) {
  check_tuned(g, random_inputs(g), steps);
}

TEST_CASE("softmax is one step, which treats infinities and NaN as its parts do") {
  for (const int length : {1, 2, 16, 37, 300}) {
    Graph g;
    g.output("y", g.add(Softmax{}, g.input<float>("x", {9, length})));
    const Tensor x = Tensor::random(DType::f32, {9, length}, 1, 30);
    const auto values = x.values<float>();
    std::ranges::fill(values.first(length), -infinity);
    values[1L * length] = -infinity;
    values[2L * length] = infinity;
    values[4L * length - 1] = NAN;
    check_tuned(g, {x}, "RowSoftmax");
  }
}

TEST_CASE("layer normalisation is one step, however it is spelt") {
  const ReduceMean mean{{-1}};
  for (const int length : {5, 32, 101}) {
    for (int spelling = 0; spelling < 4; ++spelling) {
      Graph g;
      const AnyValue x = g.input<float>("x", {2, 7, length});
      const AnyValue centred = spelling == 3 ? x : x - g.add(mean, x);
      const AnyValue squares =
          spelling == 1 ? g.add(Pow{}, centred, g.constant(floats({}, {2}))) : centred * centred;
      const AnyValue root = g.add(Sqrt{}, g.add(mean, squares) + 1e-5);
      const AnyValue unit = spelling == 2 ? g.add(Reciprocal{}, root) * centred : centred / root;
      const AnyValue scale = weights(g, {length});
      const AnyValue bias = weights(g, {length});
      g.output("y",
               spelling == 0 ? g.add(LayerNorm{.axis = -1}, x, scale, bias) : scale * unit + bias);
      check_tuned(g, "RowNorm");
    }
  }
}

TEST_CASE("what only resembles layer normalisation is left alone") {
  Graph g;
  const AnyValue x = g.input<float>("x", {6, 6});
  const auto scaled = [&](std::int64_t axis, float power) {
    const AnyValue powers = g.add(Pow{}, x, g.constant(floats({}, {power})));
    return x / g.add(Sqrt{}, g.add(ReduceMean{{axis}}, powers) + 1e-5);
  };
  g.output("columns", scaled(0, 2));
  g.output("fourth", scaled(1, 4));
  g.output("by rows", g.add(Standardise{}, x) * weights(g, {6, 1}));
  check_tuned(g, random_inputs(g), {});
}

TEST_CASE("attention is one step, with its transposes and scales, as exporters write it") {
  for (const auto& [queries, keys, size] :
       {std::array<std::int64_t, 3>{1, 9, 8}, {30, 30, 20}, {50, 131, 70}}) {
    for (int spelling = 0; spelling < 3; ++spelling) {
      Graph g;
      const auto heads = [&, size = size](const char* name, std::int64_t steps, const Ints& order) {
        return g.add(Transpose{order}, g.input<float>(name, {2, steps, 3, size}));
      };
      const AnyValue q = heads("q", queries, {0, 2, 1, 3});
      AnyValue k = heads("k", keys, spelling == 2 ? Ints{0, 2, 1, 3} : Ints{0, 2, 3, 1});
      const AnyValue v = heads("v", keys, {0, 2, 1, 3});
      if (spelling == 2) {
        k = g.add(Transpose{{0, 2, 1}}, g.add(Reshape{{6, keys, size}}, k));
        k = g.add(Reshape{{2, 3, size, keys}}, k);
      }
      AnyValue scores =
          spelling == 0 ? g.add(MatMul{}, q, k) / 4 : g.add(MatMul{}, q * 0.5, k * 0.5);
      const Ints mask_shape{2, 1, spelling == 0 ? 1 : queries, keys};
      const Tensor mask = Tensor::random(DType::f32, mask_shape, 7);
      std::ranges::fill(mask.values<float>().first(spelling == 2 ? keys : 3), -infinity);
      if (spelling != 1) scores = scores + g.constant(mask);
      AnyValue shares = g.add(Softmax{}, scores);
      if (spelling == 2) {
        const AnyValue test = detail::add_formula(
            g, DType::boolean, detail::is_nan(detail::Traced::input(0, DType::f32)), {&shares, 1});
        shares = g.add(Where{}, test, g.constant(floats({}, {0})), shares);
      }
      g.output("y", g.add(Transpose{{0, 2, 1, 3}}, g.add(MatMul{}, shares, v)));
      check_tuned(g, random_inputs(g),
                  queries > 1 ? std::optional("FusedAttention") : std::nullopt);
    }
  }
}

TEST_CASE("attention keeps an infinite value, however small its share") {
  Graph g;
  const AnyValue q = g.input<float>("q", {1, 2, 1});
  const AnyValue scores = g.add(MatMul{}, q, g.input<float>("k", {1, 1, 2}));
  g.output("y", g.add(MatMul{}, g.add(Softmax{}, scores), g.input<float>("v", {1, 2, 1})));
  check_tuned(
      g,
      {floats({1, 2, 1}, {75, 100}), floats({1, 1, 2}, {1, 0}), floats({1, 2, 1}, {1, infinity})},
      "FusedAttention");
}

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
