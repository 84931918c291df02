#include <numeric>

#include <tenon/tenon.hpp>

#include "support/allocations.hpp"
#include "support/onnx_writer.hpp"
#include "support/support.hpp"

namespace tenon::test {
namespace {

using namespace ops;

/// Its gradient is `w - target`.
Graph bowl(const Tensor& start, const Tensor& target) {
  Graph g;
  const AnyValue miss = g.variable("w", start) - g.constant(target);
  g.output("loss", (is_complex(start.dtype()) ? g.add(SquaredMagnitude{}, miss) : miss * miss) / 2);
  return g;
}

Tensor after_three_steps(const Graph& g, const Optimiser& optimiser) {
  Context context(compile(minimise("loss", optimiser)(g)));
  for (int step = 0; step < 3; ++step) context.run({});
  return context.variable("w");
}

/// With dropout, batch norm and a classifier's loss.
Graph network() {
  Graph g(builtins);
  const auto parameter = [&](const char* name, const Ints& shape) {
    return g.variable(name, Tensor::random(DType::f32, shape, g.size(), 0.5));
  };
  const AnyValue x = g.input<float>("x", {8, 2, 5, 5});
  const std::vector<AnyValue> normalised{g.add(Conv{}, x, parameter("filters", {4, 2, 3, 3})),
                                         parameter("scale", {4}), parameter("bias", {4}),
                                         g.variable("mean", Tensor(DType::f32, {4})),
                                         g.variable("variance", Tensor::full(DType::f32, {4}, 1))};
  AnyValue y = g.add(Relu{}, g.value({g.add_node(BatchNorm{}, normalised)}));
  y = g.add(Dense{3, false}, g.add(Dropout{0.25F}, y), parameter("weights", {3, 36}));
  const AnyValue labels = g.constant(Tensor::of<std::int32_t>({8}, {0, 1, 2, 0, 1, 2, 0, 1}));
  g.output("loss", g.add(ReduceMean{.keep_dims = false}, g.add(SoftmaxCrossEntropy{}, y, labels)));
  return g;
}

TEST_CASE("the optimisers take PyTorch's steps") {
  // From torch.optim.SGD and AdamW, in double precision.
  const std::vector<std::pair<Optimiser, std::vector<double>>> cases{
      {Sgd{.rate = 0.1}, {0.8644999999999999, -0.645}},
      {Sgd{0.1, 0.9, 0.01}, {0.738094549, 0.577971302}},
      {Sgd{0.1, 0.9, 0, true}, {0.6636605, 1.3633950000000004}},
      {Adam{.rate = 0.1}, {0.7048712557394511, -1.7002132916359702}},
      {Adam{0.1, 0.8, 0.9, 0.01, 0.2}, {0.6605284503271129, -1.5892778560176062}},
  };
  const Tensor start = doubles({1, -2});
  const Tensor target = doubles({0.5, 3});
  const auto as_complex = [](const Tensor& pair) {
    return Tensor::of<c128>({1}, {{pair.values<double>()[0], pair.values<double>()[1]}});
  };
  for (const auto& [optimiser, expected] : cases) {
    check_close({after_three_steps(bowl(start, target), optimiser)}, {doubles(expected)}, 1e-14);
    check_close({after_three_steps(bowl(as_complex(start), as_complex(target)), optimiser)},
                {as_complex(doubles(expected))}, 1e-14);
    check_close(
        {after_three_steps(bowl(start.cast(DType::f16), target.cast(DType::f16)), optimiser)},
        {doubles(expected).cast(DType::f16)}, 0x1p-8);
  }
}

TEST_CASE("the rate is a variable, and only chosen parameters move") {
  const Graph g = network();
  const Tensors inputs = random_inputs(g);
  Context context(compile(minimise("loss", Sgd{}, {.parameters = {"weights"}})(g)));
  const Tensor filters = context.variable("filters");
  const Tensor weights = context.variable("weights");
  context.set_variable(learning_rate_variable, Tensor::scalar(0.0));
  context.run(inputs);
  CHECK(context.variable("weights") == weights);
  context.set_variable(learning_rate_variable, Tensor::scalar(0.1));
  context.run(inputs);
  CHECK(context.variable("weights") != weights);
  CHECK(context.variable("filters") == filters);

  CHECK_ERROR(freeze(context)(freeze(context)(g)), "the graph has no variables");
  CHECK_ERROR(minimise("loss", Adam{.beta1 = 1})(g), "less than 1");
  CHECK_ERROR(minimise("los", Sgd{})(g), "no output named \"los\"");
  CHECK_ERROR(minimise("loss", Sgd{}, {.parameters = {"x"}})(g), "Input \"x\" is no variable");
  CHECK_ERROR(minimise("loss", Sgd{})(freeze(context)(g)), "no variable has a gradient");
}

TEST_CASE("a training step learns, allocates nothing, and is the same unoptimised or recomputed") {
  const Graph step = minimise("loss", Adam{0.05})(network());
  const Tensors inputs = random_inputs(step);
  Context context(compile(step));
  Context plain(compile(step, {cpu({1, Isa::portable}), false}));
  const Recompute all{.nodes = [](const Node&) { return true; }};
  Context frugal(compile(minimise("loss", Adam{0.05}, {.recompute = all})(network())));
  Tensors loss;
  for (int i = 0; i < 5; ++i) {
    loss = context.run(inputs);
    check_close(plain.run(inputs), loss, 1e-3);
    check_close(frugal.run(inputs), loss, 1e-3);
  }
  const auto before = allocation_count();
  for (int i = 0; i < 60; ++i) context.run(inputs, loss);
  CHECK(allocation_count() == before);
  CHECK(run(freeze(context)(network()), inputs)[0].values<float>()[0] < 0.05);
}

TEST_CASE("a checkpoint resumes bit for bit, even in a graph that was saved and loaded") {
  const Folder folder;
  for (const Optimiser& optimiser : {Optimiser(Adam{}), Optimiser(Sgd{.momentum = 0.9})}) {
    const Graph step = minimise("loss", optimiser, {.seed = 7})(network());
    const Tensors inputs = random_inputs(step);
    Context first(compile(step));
    for (int i = 0; i < 3; ++i) first.run(inputs);
    const auto file = folder / (optimiser.index() == 0 ? "state.params" : "state.safetensors");
    save_checkpoint(file, first);
    save_graph(step, folder / "step.json");

    Context resumed(compile(load_graph(folder / "step.json")));
    load_checkpoint(file, resumed);
    for (int i = 0; i < 3; ++i) CHECK(resumed.run(inputs) == first.run(inputs));
    for (const NamedType& each : first.program().variables()) {
      CHECK(resumed.variable(each.name) == first.variable(each.name));
    }
  }
  Context other(compile(minimise("loss", Adam{})(network())));
  const Tensor filters = other.variable("filters");
  CHECK_ERROR(load_checkpoint(folder / "state.params", other),
              "has no array named \"optimiser/step\"");
  CHECK(other.variable("filters") == filters);
}

TEST_CASE("in training, batch norm uses and records the batch's statistics, unless it is frozen") {
  for (const bool frozen : {false, true}) {
    Graph g;
    std::vector<AnyValue> inputs{g.input<double>("x", {2, 1})};
    for (const char* name : {"scale", "bias", "mean", "variance"})
      inputs.push_back(g.add(Identity{}, g.variable(name, doubles({4}))));
    g.output("loss", g.value({g.add_node(BatchNorm{0, 1, 0.75F, frozen}, inputs)}));
    Context context(compile(minimise("loss", Sgd{.weight_decay = 1})(g)));
    check_close(context.run({doubles({2, 10}).reshaped({2, 1})}),
                {doubles({0, frozen ? 16.0 : 8.0}).reshaped({2, 1})}, 0);
    CHECK(context.variable("mean") == doubles({frozen ? 4 : 4.5}));
    CHECK(context.variable("variance") == doubles({frozen ? 4.0 : 7.0}));
  }
}

TEST_CASE("statistics and stopped variables do not decay, whatever is known of the batch") {
  for (const Dim& batch : {Dim(2), Dim("n")}) {
    Graph g;
    std::vector<AnyValue> inputs{g.input<double>("x", {batch, 1})};
    for (const char* name : {"scale", "bias", "mean", "variance"})
      inputs.push_back(g.variable(name, doubles({4})));
    inputs[2] = g.add(StopGradient{}, inputs[2]);
    g.output("loss", g.value({g.add_node(BatchNorm{}, inputs)}));
    const Tensors x{doubles({2, 10}).reshaped({2, 1})};
    Context context(
        Model(minimise("loss", Adam{.weight_decay = 1}, {.training_mode = false})(g)).program(x));
    context.run(x);
    CHECK(context.variable("scale") != doubles({4}));
    for (const char* name : {"bias", "mean", "variance"})
      CHECK(context.variable(name) == doubles({4}));
  }
}

TEST_CASE("dropout waits for its shape") {
  const auto noisy = [](const Dim& size) {
    Graph g;
    g.output("y", g.add(Dropout{}, g.input<float>("x", {size})));
    return Model((training_mode() | gradient())(g)).run({Tensor::random(DType::f32, {50}, 1)});
  };
  CHECK(noisy("n") == noisy(50));
}

/// A user's layer, with dropout inside.
struct Noisy {
  static constexpr auto sig =
      signature({.name = "Noisy", .inputs = {"x: f32"}, .outputs = {"y: f32"}});
  AnyValue compose(AnyValue x) const { return x.graph().add(Dropout{0.25F}, x); }
};

TEST_CASE("in training, dropout draws anew for each element, node, run and seed") {
  Graph g;
  const AnyValue x = g.input<float>("x", {100, 200});
  g.output("first", g.add(Dropout{0.25F}, x));
  g.output("second", g.add(Noisy{}, x));
  const Tensors ones{Tensor::full(DType::f32, {100, 200}, 1)};
  Context context(compile((training_mode() | gradient({.of = {"first"}}))(g)));
  const Tensors now = context.run(ones);
  CHECK(now[2] == now[0]);

  const auto first = now[0].to_vector<float>();
  std::vector shifted = first;
  std::ranges::rotate(shifted, shifted.begin() + 1);
  for (const auto& other :
       {shifted, now[1].to_vector<float>(), context.run(ones)[0].to_vector<float>(),
        run(training_mode(1)(g), ones)[0].to_vector<float>()}) {
    // Each is 4/3 with probability 3/4, so this is within five deviations if they are independent.
    const double products = std::inner_product(first.begin(), first.end(), other.begin(), 0.0);
    CHECK(std::abs(products / 20000 - 1) < 0.032);
    CHECK(std::ranges::count(other, 0.0F) +
              std::ranges::count(other, static_cast<float>(4.0 / 3)) ==
          20000);
  }
  context.reset();
  CHECK(context.run(ones) == now);
}

TEST_CASE("recomputation halves what training ResNet-50 needs") {
  Graph g;
  const auto layer = [&](const AnyValue& x, std::int64_t filters, std::int64_t taps,
                         std::int64_t stride) {
    const auto parameter = [&](const Ints& shape) {
      return g.variable(std::to_string(g.size()), TensorType{DType::f32, shape});
    };
    const Conv conv{.strides = {stride, stride}, .pads = Ints::filled(4, taps / 2)};
    std::vector<AnyValue> inputs{
        g.add(conv, x, parameter({filters, x.shape()[1].size(), taps, taps}))};
    while (inputs.size() < 5) inputs.push_back(parameter({filters}));
    return g.value({g.add_node(BatchNorm{}, inputs)});
  };
  AnyValue x = g.add(Relu{}, layer(g.input<float>("x", {32, 3, 224, 224}), 64, 7, 2));
  x = g.add(MaxPool{.kernel = {3, 3}, .strides = {2, 2}, .pads = {1, 1, 1, 1}}, x);
  for (std::int64_t width = 64; const int blocks : {3, 4, 6, 3}) {
    for (int block = 0; block < blocks; ++block) {
      const int stride = block == 0 && width > 64 ? 2 : 1;
      AnyValue y = g.add(Relu{}, layer(x, width, 1, 1));
      y = layer(g.add(Relu{}, layer(y, width, 3, stride)), 4 * width, 1, 1);
      x = g.add(Relu{}, y + (block == 0 ? layer(x, 4 * width, 1, stride) : x));
    }
    width *= 2;
  }
  x = g.add(Dense{1000, false}, g.add(GlobalAveragePool{}, x),
            g.variable("head", TensorType{DType::f32, {1000, 2048}}));
  g.output("loss", g.add(SoftmaxCrossEntropy{}, x, g.input<std::int32_t>("labels", {32})));

  const auto arena = [&](bool automatic) {
    return compile(minimise("loss", Sgd{}, {.recompute = {automatic}})(g), {cpu({.threads = 1})})
        .arena_bytes();
  };
  const std::int64_t kept = arena(false);
  const std::int64_t recomputed = arena(true);
  MESSAGE("arena: ", kept, " bytes, and ", recomputed, " with recomputation");
  CHECK(2 * recomputed <= kept);
}

TEST_CASE("loaded ONNX and MXNet models can be trained" * may_skip()) {
  const auto root = test_data();
  if (!root) return;
  const std::filesystem::path& data = *root;
  for (const Graph& loaded : {load_onnx(data / "onnx-models/mnist_8/model.onnx"),
                              infer_from({.inputs = {{DType::f32, {4, 3, 32, 32}}}})(
                                  load_mxnet(data / "mxnet/cifar_resnet20_v2-symbol.json"))}) {
    Graph g = trainable()(loaded);
    const Tensors inputs = random_inputs(g);
    const AnyValue scores = g.value(g.outputs()[0].entry);
    const AnyValue labels = g.constant(Tensor::full(DType::i32, {scores.shape()[0].size()}, 7));
    g.output("loss", g.add(ReduceMean{}, g.add(SoftmaxCrossEntropy{}, scores, labels)));
    Context context(compile(minimise("loss", Adam{0.01})(g)));
    const float before = context.run(inputs)[1].values<float>()[0];
    for (int step = 0; step < 20; ++step) context.run(inputs);
    CHECK(context.run(inputs)[1].values<float>()[0] < before / 10);
  }
}

}  // namespace
}  // namespace tenon::test
