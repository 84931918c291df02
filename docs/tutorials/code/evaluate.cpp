#include <cstdio>

#include "peak.hpp"

using namespace tenon;

int main() {
  Graph g;
  const Value<float> x = g.input<float>("x", {"n"});
  const Value<float> centre = g.input<float>("centre", {});
  const Value<float> width = g.input<float>("width", {});
  const Value<float> y = g.add(Peak{}, x, centre, width);
  g.output("y", y);
  g.output("slope", gradients({y}, {x})[0]);

  const Model model(g);
  const Tensor xs = Tensor::of<float>({5}, {0, 1, 2, 3, 4});
  const std::vector<Tensor> results = model.run({xs, Tensor::scalar(2.0F), Tensor::scalar(1.0F)});

  for (int i = 0; i < xs.size(); ++i) {
    std::printf("x = %.0f  y = %.4f  slope = %7.4f\n", xs.values<float>()[i],
                results[0].values<float>()[i], results[1].values<float>()[i]);
  }
}
