// Defines an operator, uses it in a small network, optimises the network and runs it.

#include <chrono>
#include <iostream>

#include <tenon/tenon.hpp>

using namespace tenon;

// This is all there is to it. Shape inference, SIMD, threads and fusion follow from the formula.
struct Swish {
  static constexpr auto sig = signature(
      {.name = "Swish", .types = {"T: {f32, f64}"}, .inputs = {"x: T"}, .outputs = {"y: T"}});
  float beta = 1;
  static constexpr auto attrs = fields(field("beta", &Swish::beta, {.min = 0}));

  template <class T>
  TENON_FN T operator()(T x) const {
    return x / (T(1) + math::exp(-T(beta) * x));
  }
};

Graph make_network() {
  Graph g;
  const auto weights = [&](const Ints& shape) {
    return g.constant<float>(Tensor::random(DType::f32, shape, g.size(), 0.1));
  };
  const ops::Conv conv{.pads = {1, 1, 1, 1}};

  Value<float> x = g.input<float>("image", {1, 3, 96, 96});
  x = g.add(conv, x, weights({32, 3, 3, 3}));
  x = g.add(Swish{.beta = 1.5F}, x);
  x = g.add(ops::MaxPool{.kernel = {2, 2}, .strides = {2, 2}}, x);
  x = g.add(ops::Relu{}, x + g.add(conv, x, weights({32, 32, 3, 3})));
  x = g.add(ops::ReduceMean{.axes = {2, 3}, .keep_dims = false}, x);
  g.output("scores", g.add(ops::MatMul{}, x, weights({32, 4})) * 10);
  return g;
}

int main() try {
  const Graph written = make_network();
  std::cout << "As written:\n" << to_string(written);

  const Graph optimised = (infer | fold | optimise_layout | fold | fuse)(written);
  std::cout << "\nAfter the pipeline:\n" << to_string(optimised);

  const Backend backend = cpu();
  Context context((infer | plan_memory | lower(backend))(optimised));
  const std::vector inputs{Tensor::random(DType::f32, {1, 3, 96, 96}, 1)};
  const std::vector outputs = context.run(inputs);

  constexpr int runs = 200;
  const auto start = std::chrono::steady_clock::now();
  for (int i = 0; i < runs; ++i) context.run(inputs, outputs);
  const std::chrono::duration<double, std::milli> time = std::chrono::steady_clock::now() - start;

  std::cout << "\nscores:";
  for (const float score : outputs[0].values<float>()) std::cout << ' ' << score;
  std::cout << '\n' << time.count() / runs << " ms a run on " << to_string(backend) << '\n';
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
