// Recovers the fluxes of radio sources from what an array of antennas saw of them.

#include <iostream>

#include "sky_model.hpp"

using namespace tenon;

namespace {

template <class FT, class CT>
double chi_squared_in(const sky::Observation<Tensor>& precise) {
  const sky::Observation<Tensor> observed = sky::converted<FT, CT>(precise);
  Graph g;
  g.output("chi2", sky::chi_squared(sky::inputs_for(g, observed)));
  const double chi2 = Context(compile(g)).run(observed.all())[0].template to_vector<double>()[0];
  std::cout << to_string(dtype_of<FT>) << " and " << to_string(dtype_of<CT>) << ": chi2 = " << chi2
            << '\n';
  return chi2;
}

double largest_error(const Tensor& fitted, const Tensor& truth) {
  double error = 0;
  for (std::int64_t i = 0; i < truth.size(); ++i) {
    const double own = std::abs(fitted.values<double>()[i] / truth.values<double>()[i] - 1);
    if (!(own <= error)) error = own;
  }
  return error;
}

}  // namespace

int main() try {
  const sky::Observation<Tensor> truth = sky::simulate({});
  sky::Observation<Tensor> guess = truth;
  guess.stokes = truth.stokes.clone();
  for (int i = 0; double& flux : guess.stokes.values<double>()) flux *= i++ % 3 == 0 ? 1.1 : 0.9;

  std::cout << "With every flux 10% off, in each combination of types:\n";
  const double start = chi_squared_in<double, c128>(guess);
  bool types_agree = true;
  for (const auto in :
       {chi_squared_in<double, c64>, chi_squared_in<float, c128>, chi_squared_in<float, c64>}) {
    types_agree = std::abs(in(guess) / start - 1) < 1e-3 && types_agree;
  }

  Graph g;
  sky::Observation<AnyValue> model = sky::inputs_for(g, guess);
  model.stokes = g.variable("fluxes", guess.stokes);
  g.output("chi2", sky::chi_squared(model));
  // The curvature of chi2 along one flux is about the number of data.
  const Sgd descent{.rate = 0.5 / static_cast<double>(truth.data.size()), .momentum = 0.2};
  Context fit(compile(minimise("chi2", descent)(g)));

  constexpr double goal = 1e-6;
  double error = 1;
  for (int step = 1; step <= 200 && error > goal / 100; ++step) {
    const double chi2 = fit.run(guess.all())[0].values<double>()[0];
    error = largest_error(fit.variable("fluxes"), truth.stokes);
    std::cout << "step " << step << ": chi2 = " << chi2 << ", fluxes within " << error << '\n';
  }
  return types_agree && error <= goal ? 0 : 1;
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
