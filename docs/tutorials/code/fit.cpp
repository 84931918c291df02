#include <cstdio>

#include "spectrum.hpp"

using namespace tenon;

int main() {
  Graph g;
  const auto x = g.input<float>("x", {"n"});
  const auto measured = g.input<float>("measured", {1, "n"});
  const auto centre = g.variable<float>("centre", Tensor::of<float>({3}, {2, 5, 7}));
  const auto width = g.variable<float>("width", Tensor::full(DType::f32, {3}, 0.5));
  const auto height = g.variable<float>("height", Tensor::full(DType::f32, {3}, 0.5));
  const auto error = g.add(Spectrum{}, x, centre, width, height) - measured;
  g.output("loss", g.add(ops::ReduceMean{}, error * error));

  const std::vector inputs{load_tensor("x.npy"), load_tensor("noisy.npy")};
  const LbfgsResult fit = minimise_lbfgs(g, "loss", inputs);

  for (const auto& [name, variable] : fit.variables) {
    const std::span<float> found = variable.values<float>();
    std::printf("%-6s %.2f %.2f %.2f\n", name.c_str(), found[0], found[1], found[2]);
  }
  std::printf("rms error %.3f\n", std::sqrt(fit.loss));
  return fit.converged() ? 0 : 1;
}
