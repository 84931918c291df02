/// f16 and bf16 on a GPU, and the epilogues that its libraries take, against the same graphs in
/// f64.

#include <tenon/ops/builtins.hpp>
#include <tenon/runtime/half_precision.hpp>
#include <tenon/train/training.hpp>

#include "gpu.hpp"

namespace tenon::test {
namespace {

using namespace ops;

/// Builds a graph in `dtype`, from numbers that `stored` holds exactly.
struct TypedNetwork {
  DType dtype;
  DType stored;
  Graph g{};
  Tensors inputs{};

  Tensor numbers(const Ints& shape, double deviation) const {
    return Tensor::random(stored, shape, 100 * inputs.size() + detail::product(shape), deviation)
        .cast(dtype);
  }
  AnyValue input(const Ints& shape) { return input(numbers(shape, 1)); }
  AnyValue input(const Tensor& value) {
    inputs.push_back(value.cast(dtype));
    return g.input("x" + std::to_string(inputs.size()), inputs.back().type());
  }
  AnyValue weights(const Ints& shape) { return g.constant(numbers(shape, 0.25)); }
  AnyValue filled(const Ints& shape, double value) {
    return g.constant(Tensor::full(dtype, shape, value));
  }
};
using NetworkBuilder = std::function<void(TypedNetwork&)>;

TypedNetwork built(const NetworkBuilder& build, DType dtype, DType stored) {
  TypedNetwork network{dtype, stored};
  build(network);
  return network;
}

/// The largest error, over the largest magnitude. It is infinite if a result is NaN.
double relative_error(const Tensor& actual, const Tensor& exact) {
  const std::vector<double> expected = exact.to_vector<double>();
  double error = 0;
  double peak = 0;
  for (std::size_t i = 0; const double value : actual.to_vector<double>()) {
    error = std::isnan(value) ? HUGE_VAL : std::max(error, std::abs(value - expected[i]));
    peak = std::max(peak, std::abs(expected[i++]));
  }
  return error / peak;
}

/// Each rounding to `dtype` may cost half a unit in the last place. Sums in f32 cost a little more.
double allowed_error(DType dtype, int roundings) {
  const double unit = dtype == DType::f16 ? 0x1p-11 : dtype == DType::bf16 ? 0x1p-8 : 0;
  return roundings * unit + 2e-6;
}

void check_against_f64(const NetworkBuilder& build, DType dtype, int roundings,
                       const Backend& backend = gpu()) {
  const TypedNetwork own = built(build, dtype, dtype);
  const TypedNetwork wide = built(build, DType::f64, dtype);
  const Tensors actual = run_on_gpu(own.g, own.inputs, {backend});
  const Tensors exact = run_reference(wide.g, wide.inputs);
  for (std::size_t i = 0; i < exact.size(); ++i) {
    INFO(detail::concat(dtype, " on ", to_string(backend), ", output ", i));
    CHECK(actual[i].dtype() == dtype);
    CHECK(relative_error(actual[i], exact[i]) <= allowed_error(dtype, roundings));
  }
}

/// The types of the tensors that a GPU's kernels write.
std::string stored_types(const Graph& g) {
  const Graph optimised = optimise_for(gpu())(g);
  std::vector<DType> types;
  for (const NodeId id : optimised.order()) {
    const Node& node = optimised[id];
    if (!node.is_leaf() && !node.outputs.empty() && !node.op.sig().traits.view)
      types.push_back(node.outputs[0].element());
  }
  return detail::join(types, " ");
}

void residual_network(TypedNetwork& n) {
  Graph& g = n.g;
  const auto conv = [&](const AnyValue& x, const Ints& shape, Conv op) -> AnyValue {
    op.pads = decltype(op.pads)::filled(4, shape[2] / 2);
    return g.add(op, x, n.weights(shape), n.weights({shape[0]}));
  };
  AnyValue x = g.add(Relu{}, conv(n.input({2, 3, 14, 14}), {8, 3, 3, 3}, {.strides = {2, 2}}));
  x = g.add(MaxPool{.kernel = {2, 2}}, x);
  x = g.add(Relu{}, conv(g.add(Relu{}, conv(x, {8, 8, 1, 1}, {})), {8, 8, 3, 3}, {}) + x);
  x = g.add(Relu{},
            conv(g.add(Clip{0, 6}, conv(x, {8, 1, 3, 3}, {.groups = 8})), {8, 8, 1, 1}, {}) + x);
  x = g.add(AveragePool{.kernel = {3, 3}, .strides = {3, 3}}, x);
  g.output("y", g.add(Dense{5}, x, n.weights({5, 32}), n.weights({5})));
}

TEST_CASE("a half network keeps every tensor in its type, with one kernel for each layer") {
  for (const DType dtype : {DType::f16, DType::bf16}) {
    check_against_f64(residual_network, dtype, 4);
    check_against_f64(residual_network, dtype, 4, gpu_without_cudnn());
  }
  // The others are the transposes to channels-last and back.
  CHECK(stored_types(built(residual_network, DType::f16, DType::f16).g) ==
        "f16 f16 f16 f16 f16 f16 f16 f16 f16 f16");
}

TEST_CASE("products add a bias and a residual, and apply a ReLU, before they round") {
  const auto layers = [](TypedNetwork& n) {
    Graph& g = n.g;
    // The double's cuBLASLt has no algorithm for a depth of 13.
    for (const std::int64_t depth : {64, 13}) {
      const AnyValue x = n.input({2, 3, depth});
      const auto product = [&] { return g.add(MatMul{}, x, n.input({depth, 8})); };
      g.output("", product() + n.weights({8}));
      g.output("", g.add(Relu{}, n.input({2, 3, 8}) + (product() + n.input({8}))));
      g.output("", g.add(Relu{}, product()));
      g.output("", g.add(Tanh{}, product() / 8 + n.weights({8})));
      g.output("", product() + n.weights({3, 1}));
      g.output("", g.add(MatMul{true, true}, n.input({2, depth, 5}), n.input({2, 4, depth})) * 0.3);
    }
  };
  for (const DType dtype : {DType::f16, DType::bf16, DType::f32})
    check_against_f64(layers, dtype, 2);
}

TEST_CASE("sums that overflow f16 survive until their epilogue has shrunk them") {
  const auto layers = [](TypedNetwork& n) {
    Graph& g = n.g;
    const auto large = [&](const Ints& shape) {
      return n.input(Tensor::full(DType::f32, shape, 96));
    };
    const AnyValue bias = n.filled({8}, -40000);
    g.output("", g.add(Gemm{.alpha = 0.125}, large({8, 8}), n.filled({8, 8}, 96)));
    g.output("", g.add(Relu{}, g.add(MatMul{}, large({8, 8}), n.filled({8, 8}, 96)) + bias));
    const Conv last{.channels = Channels::last};
    g.output("", g.add(Conv{.channels = Channels::last, .groups = 8}, large({1, 3, 3, 8}),
                       n.filled({8, 3, 3, 1}, 96), bias));
    // A real cuDNN need not offer a fused engine.
    if (is_double())
      g.output("",
               g.add(Relu{}, g.add(last, large({1, 2, 2, 2}), n.filled({8, 2, 2, 2}, 96), bias)));
  };
  check_against_f64(layers, DType::f16, 1);
}

TEST_CASE("TF32 has the same epilogues") {
  const TypedNetwork single = built(residual_network, DType::f32, DType::f16);
  const TypedNetwork wide = built(residual_network, DType::f64, DType::f16);
  const Tensor y = run_on_gpu(single.g, single.inputs, {cuda({.tf32 = true})})[0];
  // TF32 has the precision of f16, but may truncate.
  CHECK(relative_error(y, run_reference(wide.g, wide.inputs)[0]) <= allowed_error(DType::f16, 8));
}

TEST_CASE("long sums of halves are added up in f32") {
  const auto sums = [](TypedNetwork& n) {
    constexpr std::int64_t depth = 40000;
    const AnyValue ones = n.input(Tensor::full(DType::f32, {2, depth}, 1));
    n.g.output("", n.g.add(MatMul{}, ones, n.filled({depth, 2}, 0.25)) + n.weights({2}));
    const AnyValue image = n.input(Tensor::full(DType::f32, {1, 1, 200, 201}, 1));
    n.g.output("", n.g.add(Conv{}, image, n.filled({2, 1, 200, 200}, 0.25)));
  };
  for (const DType dtype : {DType::f16, DType::bf16}) check_against_f64(sums, dtype, 1);
}

TEST_CASE("a depthwise convolution takes any window and epilogue") {
  const auto layers = [](TypedNetwork& n) {
    Graph& g = n.g;
    const auto conv = [&](Conv op, std::int64_t taps, bool is_constant = true) -> AnyValue {
      op.channels = Channels::last;
      const Ints filters{op.groups, taps, taps, 1};
      return g.add(op, n.input({2, 9, 11, op.groups}),
                   is_constant ? n.weights(filters) : n.input(filters), n.weights({op.groups}));
    };
    g.output("", g.add(Clip{0, 6}, conv({.pads = {1, 1, 1, 1}, .groups = 16}, 3)));
    g.output("",
             g.add(HardSwish{}, conv({.strides = {2, 2}, .pads = {1, 1, 2, 2}, .groups = 8}, 5)));
    g.output("", conv({.dilations = {2, 3}, .groups = 6}, 3, false) + n.input({2, 5, 5, 6}));
    g.output("", conv({.groups = 3}, 7) * n.input({2, 1, 1, 3}));
  };
  for (const DType dtype : {DType::f16, DType::bf16, DType::f32})
    check_against_f64(layers, dtype, 2);
}

TEST_CASE("the gradients of half convolutions and pooling are halves") {
  const auto layers = [](TypedNetwork& n) {
    Graph& g = n.g;
    const AnyValue x = n.input({2, 4, 6, 6});
    const AnyValue w = n.input({8, 4, 3, 3});
    const std::vector<AnyValue> ys{g.add(Conv{.strides = {2, 1}}, x, w),
                                   g.add(MaxPool{.kernel = {3, 3}}, x),
                                   g.add(AveragePool{.kernel = {2, 3}, .pads = {1, 1, 0, 1}}, x)};
    for (const AnyValue& y : ys) {
      const AnyValue head = n.input(y.shape().sizes());
      g.output("", gradients({y}, {x}, {.heads = {head}})[0]);
      if (&y == ys.data()) g.output("", gradients({y}, {w}, {.heads = {head}})[0]);
    }
  };
  for (const Backend& backend : {gpu(), gpu_without_cudnn()})
    check_against_f64(layers, DType::f16, 1, backend);
  CHECK(stored_types(built(layers, DType::f16, DType::f16).g).find("f32") == std::string::npos);
}

TEST_CASE("a softmax and a norm between products take and give halves") {
  const auto block = [](TypedNetwork& n) {
    Graph& g = n.g;
    const auto layer = [&](const AnyValue& x) -> AnyValue {
      return g.add(MatMul{}, x, n.weights({16, 16})) + n.weights({16});
    };
    const AnyValue x = n.input({4, 16});
    // Without the factor, the softmax and its products would be attention.
    const AnyValue y =
        g.add(LayerNorm{}, layer(g.add(Softmax{}, layer(x)) * 2) + x, n.weights({16}));
    g.output("", layer(g.add(Gelu{}, layer(y))) + y);
  };
  check_against_f64(block, DType::f16, 4);
  CHECK(stored_types(built(block, DType::f16, DType::f16).g) == "f16 f16 f16 f16 f16 f16");
}

TEST_CASE("a product that is written in f32 stays in f32, even on halves") {
  Graph g;
  const auto x = g.input<f16>("x", {2, 8});
  const auto w = g.input<f16>("w", {8, 2});
  g.output("half", g.add(MatMul{}, x, w));
  g.output("single", g.add(MatMul{}, cast(x, DType::f32), cast(w, DType::f32)));
  const Tensors results =
      run_on_gpu(g, {Tensor::full(DType::f16, {2, 8}, 300), Tensor::full(DType::f16, {8, 2}, 300)});
  CHECK(results[0].to_vector<double>() == std::vector(4, HUGE_VAL));
  CHECK(results[1].to_vector<double>() == std::vector(4, 720000.0));
}

TEST_CASE("a half variable is read as it was before a write") {
  Graph g;
  const auto v = g.variable<f16>("v", Tensor::full(DType::f16, {2, 2}, 1));
  const AnyValue before = g.add(Identity{}, v);
  g.add(Assign{}, v, g.add(MatMul{}, v, v));
  g.output("", g.add(MatMul{}, before, v));
  Context context(compile(g, {gpu()}));
  CHECK(context.run({})[0].to_vector<double>() == std::vector(4, 4.0));
  CHECK(context.run({})[0].to_vector<double>() == std::vector(4, 32.0));
}

TEST_CASE("half_precision narrows a model, and keeps the types of its inputs and outputs") {
  const TypedNetwork single = built(residual_network, DType::f32, DType::f32);
  const TypedNetwork wide = built(residual_network, DType::f64, DType::f32);
  const Tensor exact = run_reference(wide.g, wide.inputs)[0];
  for (const DType dtype : {DType::f16, DType::bf16}) {
    const Graph half = half_precision({dtype})(single.g);
    for (const Backend& backend : {gpu(), cpu()}) {
      const Tensor y = run(half, single.inputs, {backend})[0];
      CHECK(y.dtype() == DType::f32);
      CHECK(relative_error(y, exact) <= allowed_error(dtype, 6));
    }
  }
  // The image is transposed before it is rounded.
  CHECK(stored_types(half_precision()(single.g)) == "f32 f16 f16 f16 f16 f16 f16 f16 f16 f16 f32");
}

Graph regression() {
  Graph g;
  const auto parameter = [&](const std::string& name, const Ints& shape) {
    return g.variable<float>(name, Tensor::random(DType::f32, shape, g.size(), 0.2));
  };
  AnyValue x =
      g.add(Conv{}, g.input<float>("x", {16, 2, 4, 4}), parameter("filters", {8, 2, 3, 3}));
  x = g.add(Dense{2}, g.add(Tanh{}, x), parameter("weights", {2, 32}), parameter("bias", {2}));
  const AnyValue miss = x - g.input<float>("target", {16, 2});
  g.output("loss", g.add(ReduceMean{.keep_dims = false}, miss * miss) * g.input<float>("size", {}));
  return g;
}

Tensors regression_batch(float size) {
  return {Tensor::random(DType::f32, {16, 2, 4, 4}, 1), Tensor::random(DType::f32, {16, 2}, 2),
          Tensor::scalar(size)};
}

TEST_CASE("mixed precision converges, even where gradients would vanish in f16") {
  constexpr float size = 1e-6F;
  const Tensors batch = regression_batch(size);
  for (const DType dtype : {DType::f16, DType::bf16}) {
    const Graph step =
        minimise("loss", Adam{.rate = 0.02, .epsilon = 1e-16}, {.half = {{dtype}}})(regression());
    CHECK(stored_types(step).find(to_string(dtype)) != std::string::npos);
    Context context(compile(step, {gpu()}));
    const float first = context.run(batch)[0].values<float>()[0];
    for (int i = 0; i < 120; ++i) context.run(batch);
    CHECK(first > size / 2);
    CHECK(context.run(batch)[0].values<float>()[0] < first / 1000);
    CHECK(context.variable("weights").dtype() == DType::f32);
  }
}

TEST_CASE("a step whose gradients overflow changes nothing but the loss scale") {
  for (const Optimiser& optimiser : {Optimiser(Sgd{.momentum = 0.9}), Optimiser(Adam{})}) {
    Context context(
        compile(minimise("loss", optimiser, {.half = {{DType::f16}}})(regression()), {gpu()}));
    const auto state = [&] {
      Tensors values;
      for (const NamedType& each : context.program().variables()) {
        if (!each.name.starts_with("optimiser/") || each.name == "optimiser/step")
          values.push_back(context.variable(each.name));
      }
      return values;
    };
    const auto scale = [&] { return context.variable(loss_scale_variable).values<float>()[0]; };
    context.run(regression_batch(0.01F));
    const Tensors before = state();
    context.run(regression_batch(1000));
    check_close(state(), before, 0);
    CHECK(scale() == 32768);

    context.set_variable("optimiser/good_steps", Tensor::scalar(1999.0F));
    context.run(regression_batch(0.01F));
    CHECK(relative_error(state()[0], before[0]) > 0);
    CHECK(scale() == 65536);
  }
}

}  // namespace
}  // namespace tenon::test
