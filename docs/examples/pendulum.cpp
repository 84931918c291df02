/// Steps a driven pendulum through time, and takes derivatives of its path in several ways.

#include <iostream>

#include <tenon/tenon.hpp>

using namespace tenon;

/// Returns the angle after each step.
Value<double> swing(const Value<double>& start, const Value<double>& drag,
                    const Value<double>& push) {
  const double dt = 0.01;
  const auto step = [&](auto angle, auto speed, auto t) {
    const auto faster = speed + dt * (push[t] - math::sin(angle) - drag * speed);
    const auto further = angle + dt * faster;
    return std::tuple{further, faster, further};
  };
  const auto [angle, speed, path] = repeat(length(push), std::tuple{start, 0 * start}, step);
  return path;
}

int main() try {
  Graph g;
  const Value<double> start = g.input<double>("start", {});
  const Value<double> drag = g.input<double>("drag", {});
  const Value<double> push = g.input<double>("push", {"steps"});

  const Value<double> end = swing(start, drag, push)[-1];
  const Value<double> one = g.constant<double>(Tensor::scalar(1.0));
  g.output("backwards", gradients({end}, {drag})[0]);
  g.output("forwards", jvp({end}, {drag}, {one})[0]);
  g.output("curvature", hessian(end, drag));

  const Value<double> drags = g.constant<double>(Tensor::of<double>({3}, {0.099, 0.1, 0.101}));
  g.output("ends", vmap([&](auto each) { return swing(start, each, push)[-1]; }, drags));

  const std::vector<Tensor> results = Model(g).run(
      {Tensor::scalar(1.0), Tensor::scalar(0.1), Tensor::full(DType::f64, {1000}, 0.2)});
  const auto scalar = [&](int i) { return results[i].values<double>()[0]; };
  const std::span<const double> ends = results[3].values<double>();
  const double slope = (ends[2] - ends[0]) / 0.002;
  const double curvature = (ends[2] - 2 * ends[1] + ends[0]) / 1e-6;
  std::cout << "slope in the drag: " << scalar(0) << " backwards, " << scalar(1) << " forwards, "
            << slope << " by differences\ncurvature: " << scalar(2) << ", " << curvature
            << " by differences\n";
  const double error =
      std::abs(scalar(0) - slope) + std::abs(scalar(1) - slope) + std::abs(scalar(2) - curvature);
  return error < 1e-3 ? 0 : 1;
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
