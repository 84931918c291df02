#include <tenon/tenon.hpp>

#include "support/support.hpp"
#include "train/lbfgs/line_search.hpp"

namespace tenon::test {
namespace {

/// Rosenbrock's valley in `size` dimensions, whose floor is at 1, 1, ...
Graph rosenbrock(std::int64_t size, DType dtype = DType::f64, double scale = 1) {
  std::vector<double> start(size, 1);
  for (std::int64_t i = 0; i < size; i += 2) start[i] = -1.2;
  Graph g;
  const AnyValue x = g.variable("x", doubles(start).cast(dtype));
  const AnyValue head = g.add(ops::Slice{{0}, {-1}}, x);
  const AnyValue wall = g.add(ops::Slice{{1}, {size}}, x) - head * head;
  g.output("loss", scale * (100 * wall * wall + (1 - head) * (1 - head)));
  return g;
}

/// Minimises a function of one number, which returns its value and its slope.
LbfgsResult minimise_scalar(const std::function<std::pair<double, double>(double)>& f,
                            double start) {
  const auto objective = [&](const NamedTensors& at) {
    const auto [loss, slope] = f(at.at("x").values<double>()[0]);
    return LossAndGradients{loss, {{"x", Tensor::scalar(slope)}}};
  };
  return minimise_lbfgs(objective, {{"x", Tensor::scalar(start)}});
}

TEST_CASE("L-BFGS follows Rosenbrock's valley, whatever the units of the loss") {
  for (const double scale : {1e-20, 1.0, 1e20}) {
    const LbfgsResult fit = minimise_lbfgs(rosenbrock(2, DType::f64, scale), "loss");
    CHECK(fit.converged());
    check_close({fit.variables.at("x")}, {doubles({1, 1})}, 1e-8);
    // Gradient descent would take thousands.
    CHECK(fit.evaluations < 70);
  }
  for (const DType dtype : {DType::f32, DType::f64}) {
    const LbfgsResult fit = minimise_lbfgs(rosenbrock(30, dtype), "loss");
    CHECK_MESSAGE(fit.converged(), to_string(fit.stop));
    check_close({fit.variables.at("x")}, {Tensor::full(dtype, {30}, 1)}, 1e-4);
    CHECK(fit.evaluations < 400);
  }
}

TEST_CASE("a line search ends on a step that meets the strong Wolfe conditions") {
  using detail::LinePoint;
  // The first two of Moré and Thuente's functions, and one with a cliff.
  const std::vector<std::function<LinePoint(double)>> lines{
      [](double t) { return LinePoint{t, -t / (t * t + 2), (t * t - 2) / std::pow(t * t + 2, 2)}; },
      [](double t) {
        const double u = t + 0.004;
        return LinePoint{t, std::pow(u, 5) - 2 * std::pow(u, 4),
                         5 * std::pow(u, 4) - 8 * std::pow(u, 3)};
      },
      [](double t) { return LinePoint{t, -9 * t - std::log(1 - t), 1 / (1 - t) - 9}; }};
  for (const auto& line : lines) {
    for (const double first : {1e-3, 0.1, 10.0, 1e3}) {
      const LinePoint start = line(0);
      LinePoint latest = start;
      LinePoint best = start;
      const auto evaluate = [&](double step) { return latest = line(step); };
      detail::search_line({evaluate, [&] { best = latest; }, 0x1p-52, 0}, start, first);
      CHECK(best.loss <= start.loss + 1e-4 * best.step * start.slope);
      CHECK(std::abs(best.slope) <= 0.9 * std::abs(start.slope));
    }
  }
}

TEST_CASE("L-BFGS stays within bounds, and ends where the gradient points out of them") {
  LbfgsOptions options{.bounds = {{"x", {-1, 0.5}}}};
  options.on_iteration = [](const LbfgsProgress& now) {
    const auto [least, most] = std::ranges::minmax(now.variables.at("x").values<double>());
    CHECK((least >= -1 && most <= 0.5));
  };
  check_close({minimise_lbfgs(rosenbrock(2), "loss", {}, options).variables.at("x")},
              {doubles({0.5, 0.25})}, 1e-7);

  // Least squares in a box, on an input of open size.
  Graph g;
  const AnyValue x = g.variable("x", Tensor(DType::f64, {40}));
  const AnyValue miss = g.add(ops::MatMul{}, g.input<double>("a", {"rows", 40}), x) - 9;
  g.output("loss", miss * miss);
  const Tensor a = Tensor::random(DType::f64, {50, 40}, 1);
  const LbfgsResult fit = minimise_lbfgs(g, "loss", {a}, options);
  CHECK(fit.converged());
  Context context(compile(gradient({.with_respect_to = {"x"}})(g)));
  context.set_variable("x", fit.variables.at("x"));
  const std::vector<double> slopes = context.run({a})[1].to_vector<double>();
  int held = 0;
  for (int i = 0; const double each : fit.variables.at("x").values<double>()) {
    const double slope = slopes[i++];
    const bool is_held = (each == -1 && slope > 0) || (each == 0.5 && slope < 0);
    held += is_held ? 1 : 0;
    CHECK((is_held || std::abs(slope) < 1e-2));
  }
  CHECK((held > 5 && held < 35));
}

TEST_CASE("L-BFGS fits complex variables, and leaves other variables as they were") {
  Graph g;
  const AnyValue z = g.variable("z", Tensor::scalar(c128(1, 1)));
  const AnyValue shift = g.variable("shift", Tensor::scalar(c128(3, 0)));
  const AnyValue miss =
      z * z + g.add(ops::Identity{}, shift) + g.variable("fixed", Tensor::scalar(c128(1, 0)));
  g.add(ops::Assign{}, shift, miss);
  g.output("loss", g.add(ops::SquaredMagnitude{}, miss));
  const LbfgsResult fit = minimise_lbfgs(g, "loss", {}, {.parameters = {"z"}});
  REQUIRE(fit.variables.size() == 1);
  check_close({fit.variables.at("z")}, {Tensor::scalar(c128(0, 2))}, 1e-9);
  CHECK_ERROR(minimise_lbfgs(g, "loss", {}, {.bounds = {{"z", {0, 1}}}}), "is complex");
  CHECK_ERROR(minimise_lbfgs(g, "loss", {}, {.bounds = {{"shift", {0, 1}}}}),
              "is not being fitted");
}

TEST_CASE("L-BFGS reports each iteration, and why it stopped") {
  std::vector<double> losses;
  LbfgsOptions options{.max_iterations = 5};
  options.on_iteration = [&](const LbfgsProgress& now) { losses.push_back(now.loss); };
  const LbfgsResult limited = minimise_lbfgs(rosenbrock(2), "loss", {}, options);
  CHECK(limited.stop == LbfgsStop::iteration_limit);
  REQUIRE(losses.size() == 5);
  CHECK(std::ranges::is_sorted(losses, std::greater{}));
  CHECK(limited.loss == losses.back());
  options.stop_when = [](const LbfgsProgress& now) { return now.iterations == 2; };
  CHECK(minimise_lbfgs(rosenbrock(2), "loss", {}, options).stop == LbfgsStop::requested);

  const auto uphill = [](double x) { return std::pair(x * x, -2 * x); };
  CHECK(minimise_scalar(uphill, 3).stop == LbfgsStop::line_search_failed);
  CHECK(minimise_scalar(uphill, 0).stop == LbfgsStop::small_gradient);
  CHECK_FALSE(minimise_scalar([](double x) { return std::pair(x, 1.0); }, 0).converged());
}

TEST_CASE("L-BFGS steps back from NaN, but cannot start there") {
  const auto barrier = [](double x) { return std::pair(1000 * x - std::log(x), 1000 - 1 / x); };
  check_close({minimise_scalar(barrier, 0.5).variables.at("x")}, {Tensor::scalar(1e-3)});
  CHECK_ERROR(minimise_scalar(barrier, -1), "nan at the start");
}

}  // namespace
}  // namespace tenon::test
