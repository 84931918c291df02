// Waveform inversion: recovers the speed of sound inside a body from the waves that reach its
// edges.
//
// usage: invert_waveform [PICTURE.svg]

#include <fstream>
#include <iomanip>
#include <iostream>
#include <numbers>

#include "loop_bodies.hpp"

using namespace example;

namespace {

// Lengths are in cells, and times in steps.
constexpr std::int64_t side = 64;
constexpr std::int64_t shots = 8;
constexpr std::int64_t steps = 280;
constexpr float background = 0.45F;
constexpr float contrast = 0.04F;

Tensor field_of(const auto& f) {
  Tensor field(DType::f32, {side, side});
  for (int k = 0; float& cell : field.values<float>()) {
    const auto row = k / side;
    cell = static_cast<float>(f(row, k % side));
    ++k;
  }
  return field;
}

/// A slow lump and a fast one.
Tensor true_speed() {
  return field_of([](double i, double j) {
    const auto lump = [&](double row, double column, double radius) {
      return std::exp(-std::pow(std::hypot(i - row, j - column) / radius, 4));
    };
    return background + contrast * (lump(40, 38, 10) - lump(22, 25, 7));
  });
}

/// Each shot starts from one cell of a circle.
Tensor sources() {
  Tensor cells(DType::f32, {shots, side, side});
  for (std::int64_t shot = 0; shot < shots; ++shot) {
    const auto place = std::polar(27.0, 2 * std::numbers::pi * static_cast<double>(shot) / shots);
    cells.values<float>()[(shot * side + 32 + std::lround(place.real())) * side + 32 +
                          std::lround(place.imag())] = 1;
  }
  return cells;
}

/// What the receivers along the four edges record of all shots: [step, shot, edge, cell].
AnyValue seismograms(const AnyValue& speed) {
  Graph& g = speed.graph();
  const AnyValue source = g.constant(sources());
  const AnyValue edges = g.constant(Tensor::of<std::int64_t>({2}, {2, side - 3}));
  const AnyValue silence = g.constant(Tensor(DType::f32, {shots, side, side}));
  const auto step = [&](auto old, auto u, auto t) {
    // Ricker's wavelet, with a period of 28 steps.
    const auto phase = (cast<float>(t) - 32) * (std::numbers::pi / 28);
    const auto wavelet = (1 - 2 * phase * phase) * math::exp(-phase * phase);
    const AnyValue next = g.add(Leapfrog{}, old, u, speed) + wavelet * source;
    const AnyValue columns = g.add(ops::SwapAxes{1, 2}, g.add(ops::Gather{2}, next, edges));
    return std::tuple{u, next, g.add(ops::Concat{1}, g.add(ops::Gather{1}, next, edges), columns)};
  };
  return std::get<2>(repeat(steps, std::tuple{silence, silence}, step));
}

double distance(const Tensor& a, const Tensor& b) {
  double sum = 0;
  for (std::int64_t i = 0; i < a.size(); ++i)
    sum += std::pow(a.values<float>()[i] - b.values<float>()[i], 2);
  return std::sqrt(sum);
}

/// The fields side by side, from blue for slow to red for fast.
void draw(const std::vector<Tensor>& fields, const std::string& file) {
  std::ofstream svg(file);
  svg << R"(<svg xmlns="http://www.w3.org/2000/svg" shape-rendering="crispEdges" viewBox="0 0 )"
      << std::ssize(fields) * (side + 4) - 4 << ' ' << side << "\">\n";
  for (std::int64_t left = 0; const Tensor& field : fields) {
    for (std::int64_t k = 0; k < field.size(); ++k) {
      const float excess =
          std::clamp((field.values<float>()[k] - background) / contrast, -1.0F, 1.0F);
      svg << R"(<rect width="1" height="1" x=")" << left + k % side << R"(" y=")" << k / side
          << R"(" fill="hsl()" << (excess > 0 ? 10 : 220) << ",70%,"
          << std::lround(100 - 58 * std::abs(excess)) << "%)\"/>\n";
    }
    left += side + 4;
  }
  require(static_cast<bool>(svg << "</svg>\n" << std::flush), "cannot write ", file);
}

}  // namespace

int main(int argc, char** argv) try {
  const Tensor truth = true_speed();
  Graph survey;
  survey.output("records", seismograms(survey.input("speed", truth.type())));
  const Tensor records = Context(compile(survey)).run({truth})[0];

  const Tensor guess = Tensor::full(DType::f32, {side, side}, background);
  Graph g;
  const AnyValue miss = seismograms(g.variable("speed", guess)) - g.constant(records);
  g.output("misfit", g.add(ops::ReduceSum{.keep_dims = false}, miss * miss));

  const auto error = [&](const LbfgsProgress& now) {
    return distance(now.variables.at("speed"), truth) / distance(guess, truth);
  };
  const auto report = [&](const LbfgsProgress& now) {
    std::cout << "\riteration " << now.iterations << ": misfit " << std::setprecision(3) << now.loss
              << ", error of the speeds " << 100 * error(now) << "%    " << std::flush;
  };
  // Beyond a speed of 0.7, the steps would be unstable.
  const LbfgsResult fit = minimise_lbfgs(
      g, "misfit", {},
      {.max_iterations = 60, .bounds = {{"speed", {0.3, 0.6}}}, .on_iteration = report});

  const std::string picture = argc > 1 ? argv[1] : "speeds.svg";
  draw({truth, fit.variables.at("speed")}, picture);
  std::cout << "\nThe true speeds and the recovered ones are in " << picture << '\n';
  return error(fit) < 0.1 ? 0 : 1;
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
