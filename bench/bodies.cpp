// One turn of Tenon or of the plain loops at one workload, for bench/bodies.py. It prints JSON.
//
// usage: bodies WORKLOAD forward|gradient|loops THREADS [FOLDER]
//
// With a folder it also saves the inputs and the results there.

#include <chrono>
#include <iostream>
#include <random>

#include <sys/resource.h>

#include "../docs/examples/loop_bodies.hpp"
#include "by_hand/plain_loops.hpp"

using namespace example;

namespace {

using Tensors = std::vector<Tensor>;
using Values = std::vector<AnyValue>;

struct Workload {
  Tensors inputs;
  std::function<AnyValue(Graph&, const Values&)> build;
  std::function<void(const std::vector<const float*>&, float*)> loops;
};

Tensor uniform(const Ints& shape, float low, float high) {
  static std::minstd_rand random(1);
  Tensor values(DType::f32, shape);
  for (float& x : values.values<float>()) x = std::uniform_real_distribution(low, high)(random);
  return values;
}

Workload workload(const std::string& name) {
  if (name == "energy") {
    return {{uniform({16384, 3}, -1, 1), uniform({16384}, 0, 1)},
            [](Graph& g, const Values& x) { return std::get<0>(g.add(Gravity{}, x[0], x[1])); },
            [](const auto& x, float* y) { plain::energy(16384, x[0], x[1], y); }};
  }
  if (name == "gaussian") {
    return {{uniform({20000, 3}, -2, 2), uniform({20000, 3}, -2, 2), uniform({20000}, -1, 1)},
            [](Graph& g, const Values& x) { return g.add(GaussianProduct{}, x[0], x[1], x[2]); },
            [](const auto& x, float* y) {
              plain::gaussian_product(20000, 20000, x[0], x[1], x[2], y);
            }};
  }
  if (name == "wave") {
    return {{uniform({512, 512}, -1, 1), uniform({512, 512}, 0.2F, 0.5F)},
            [](Graph& g, const Values& x) {
              const auto step = [&](auto old, auto u) {
                return std::tuple{u, g.add(Leapfrog{}, old, u, x[1])};
              };
              return std::get<1>(repeat(2000, std::tuple{x[0], x[0]}, step));
            },
            [](const auto& x, float* y) { plain::wave(512, 2000, x[0], x[1], y); }};
  }
  if (name == "selective_scan") {
    return {{uniform({2048, 256}, -1, 1), uniform({2048, 256}, 0.001F, 0.1F),
             uniform({256, 16}, -16, -1), uniform({2048, 16}, -1, 1), uniform({2048, 16}, -1, 1)},
            [](Graph& g, const Values& x) {
              return g.add(SelectiveScan{}, x[0], x[1], x[2], x[3], x[4]);
            },
            [](const auto& x, float* y) {
              plain::selective_scan(2048, 256, 16, x[0], x[1], x[2], x[3], x[4], y);
            }};
  }
  if (name == "delta_rule") {
    const Ints shape{4, 2048, 64};
    return {{uniform(shape, -1, 1), uniform(shape, -0.2F, 0.2F), uniform(shape, -1, 1),
             uniform({4, 2048}, 0.9F, 1), uniform({4, 2048}, 0, 1)},
            [](Graph& g, const Values& x) {
              return g.add(GatedDeltaRule{}, x[0], x[1], x[2], x[3], x[4]);
            },
            [](const auto& x, float* y) {
              plain::gated_delta_rule(4, 2048, x[0], x[1], x[2], x[3], x[4], y);
            }};
  }
  require(name == "deposit", "there is no workload ", name);
  constexpr int n = 4'000'000;
  return {{uniform({n}, 0, 256), uniform({n}, 0, 256), uniform({n}, 0, 1)},
          [](Graph& g, const Values& x) { return g.add(Deposit{}, x[0], x[1], x[2]); },
          [](const auto& x, float* y) { plain::deposit(n, 256, x[0], x[1], x[2], y); }};
}

/// With `differentiates`, the outputs are half the sum of the result's squares, and its gradients.
Graph graph_of(const Workload& work, bool differentiates) {
  Graph g;
  Values inputs;
  for (const Tensor& input : work.inputs)
    inputs.push_back(g.input("x" + std::to_string(inputs.size()), input.type()));
  const AnyValue y = work.build(g, inputs);
  g.output("y", differentiates ? g.add(ops::ReduceSum{.keep_dims = false}, y * y) / 2 : y);
  return differentiates ? gradient()(g) : g;
}

double milliseconds_of(const auto& work) {
  const auto start = std::chrono::steady_clock::now();
  work();
  return std::chrono::duration<double, std::milli>(std::chrono::steady_clock::now() - start)
      .count();
}

}  // namespace

int main(int argc, char** argv) try {
  const std::vector<std::string> words(argv + 1, argv + argc);
  require(words.size() >= 3, "usage: bodies WORKLOAD forward|gradient|loops THREADS [FOLDER]");
  const Workload work = workload(words[0]);
  const int threads = std::stoi(words[2]);

  std::optional<Context> context;
  Tensors results;
  const double compiling = milliseconds_of([&] {
    const Graph g = graph_of(work, words[1] == "gradient");
    for (const auto& [name, entry] : g.outputs())
      results.push_back(Tensor::uninitialised(DType::f32, g.type(entry).shape.sizes()));
    if (words[1] != "loops") context.emplace(compile(g, {cpu({threads})}));
  });
  plain::set_threads(threads);
  std::vector<const float*> arrays;
  for (const Tensor& input : work.inputs) arrays.push_back(input.values<float>().data());
  const auto call = [&] {
    context ? context->run(work.inputs, results)
            : work.loops(arrays, results[0].values<float>().data());
  };

  const double first = milliseconds_of(call);
  std::vector<double> later;
  for (double spent = 0; spent < 200; spent += later.back()) later.push_back(milliseconds_of(call));
  std::ranges::sort(later);
  rusage usage{};
  getrusage(RUSAGE_SELF, &usage);
  std::cout << R"({"compile_ms": )" << compiling << R"(, "first_ms": )" << first << R"(, "ms": )"
            << later[later.size() / 2] << R"(, "peak_bytes": )" << usage.ru_maxrss * 1024 << "}\n";

  if (words.size() == 3) return 0;
  const std::filesystem::path folder = words[3];
  for (std::size_t i = 0; i < work.inputs.size(); ++i)
    save_tensor(folder / ("input_" + std::to_string(i) + ".npy"), work.inputs[i]);
  for (std::size_t i = 0; i < results.size(); ++i)
    save_tensor(folder / (words[1] + "_" + std::to_string(i) + ".npy"), results[i]);
  return 0;
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
