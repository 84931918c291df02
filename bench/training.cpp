/// Tenon's side of `training.py`.
///
///     training fashion|resnet18 BATCH THREADS FOLDER
///
/// Saves the first weights and one batch in FOLDER. Then, for each line of its input, it takes that
/// many steps with Adam on the batch, and prints the elapsed seconds, the processor's seconds
/// and the loss of each. The line "profile" prints the time of each node instead.

#include <chrono>
#include <ctime>
#include <iostream>

#include <tenon/io/tensor_file.hpp>

#include "../docs/examples/fashion_network.hpp"

namespace {

using namespace tenon;

/// With the names that torchvision gives its layers.
Graph resnet18(std::int64_t batch) {
  Graph g;
  const auto weights = [&](const std::string& layer, const Ints& shape) {
    const auto fan_in = static_cast<double>(Shape(shape.slice(1, shape.size())).element_count());
    return g.variable(layer + "/weights",
                      Tensor::random(DType::f32, shape, g.size(), std::sqrt(2 / fan_in)));
  };
  const auto unit = [&](const std::string& conv, const std::string& norm, AnyValue x,
                        std::int64_t filters, std::int64_t taps, std::int64_t stride) -> AnyValue {
    const AnyValue w = weights(conv, {filters, x.shape()[1].size(), taps, taps});
    x = g.add(ops::Conv{.strides = {stride, stride}, .pads = Ints::filled(4, taps / 2)}, x, w)
            .named(conv);
    const auto filled = [&](const char* role, double value) {
      return g.variable(norm + role, Tensor::full(DType::f32, {filters}, value));
    };
    const std::array v{filled("/weights", 1), filled("/bias", 0), filled("/running_mean", 0),
                       filled("/running_var", 1)};
    return g.add(ops::BatchNorm{}, x, v[0], v[1], v[2], v[3]).named(norm);
  };

  AnyValue x = g.input<float>("images", {batch, 3, 224, 224});
  const AnyValue labels = g.input<std::int32_t>("labels", {batch});
  x = g.add(ops::Relu{}, unit("conv1", "bn1", x, 64, 7, 2));
  x = g.add(ops::MaxPool{.kernel = {3, 3}, .strides = {2, 2}, .pads = {1, 1, 1, 1}}, x);
  for (int block = 0; block < 8; ++block) {
    const std::string name =
        "layer" + std::to_string(1 + block / 2) + "/" + std::to_string(block % 2);
    const std::int64_t filters = 64 << block / 2;
    const std::int64_t stride = filters / x.shape()[1].size();
    AnyValue y = g.add(ops::Relu{}, unit(name + "/conv1", name + "/bn1", x, filters, 3, stride));
    y = unit(name + "/conv2", name + "/bn2", y, filters, 3, 1);
    if (stride > 1) x = unit(name + "/downsample/0", name + "/downsample/1", x, filters, 1, stride);
    x = g.add(ops::Relu{}, x + y);
  }
  x = g.add(ops::GlobalAveragePool{}, x);
  const AnyValue bias = g.variable("fc/bias", Tensor(DType::f32, {1000}));
  x = g.add(ops::Dense{1000}, x, weights("fc", {1000, 512}), bias);
  g.output("loss", g.add(ops::ReduceMean{.keep_dims = false},
                         g.add(ops::SoftmaxCrossEntropy{}, x, labels)));
  return g;
}

/// The least time of each step in several runs.
void print_profile(Context& context, const std::vector<Tensor>& inputs) {
  std::vector<Context::StepTime> best = context.profile(inputs);
  for (int run = 0; run < 9; ++run) {
    const std::vector<Context::StepTime> times = context.profile(inputs);
    for (std::size_t i = 0; i < times.size(); ++i)
      best[i].seconds = std::min(best[i].seconds, times[i].seconds);
  }
  for (const auto& time : best) std::cout << 1e3 * time.seconds << " ms\t" << time.step << '\n';
}

void serve(const Graph& network, int threads, const std::filesystem::path& folder) {
  const Ints images = network.type({network.inputs()[0]}).shape.sizes();
  const std::vector inputs{Tensor::random(DType::f32, images, 1), Tensor(DType::i32, {images[0]})};
  std::ranges::generate(inputs[1].values<std::int32_t>(), [i = 0]() mutable { return i++ % 10; });
  save_tensor(folder / "images.npy", inputs[0]);
  save_tensor(folder / "labels.npy", inputs[1]);

  Context context(compile(minimise("loss", Adam{})(network), {cpu({.threads = threads})}));
  for (const NodeId id : network.variables()) {
    std::string name = network[id].name;
    std::ranges::replace(name, '/', '.');
    save_tensor(folder / (name + ".npy"), context.variable(network[id].name));
  }
  std::vector<Tensor> outputs;
  for (const auto& [name, type] : context.program().outputs())
    outputs.emplace_back(type.element(), type.shape.sizes());

  for (std::string request; std::getline(std::cin, request); std::cout << '\n' << std::flush) {
    if (request == "profile") {
      print_profile(context, inputs);
      continue;
    }
    for (int steps = std::stoi(request); steps > 0; --steps) {
      const auto start = std::chrono::steady_clock::now();
      const std::clock_t ticks = std::clock();
      context.run(inputs, outputs);
      const double busy = static_cast<double>(std::clock() - ticks) / CLOCKS_PER_SEC;
      const std::chrono::duration<double> seconds = std::chrono::steady_clock::now() - start;
      std::cout << seconds.count() << ' ' << busy << ' ' << outputs[0].values<float>()[0] << '\n';
    }
  }
}

}  // namespace

int main(int count, char** words) try {
  const std::vector<std::string> arguments(words + 1, words + count);
  require(arguments.size() == 4 && (arguments[0] == "fashion" || arguments[0] == "resnet18"),
          "usage: training fashion|resnet18 BATCH THREADS FOLDER");
  const auto build = arguments[0] == "fashion" ? fashion_network : resnet18;
  serve(build(std::stoi(arguments[1])), std::stoi(arguments[2]), arguments[3]);
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
