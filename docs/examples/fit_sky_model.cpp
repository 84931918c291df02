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
  const auto report = [&](const LbfgsProgress& now) {
    std::cout << "iteration " << now.iterations << ": chi2 = " << now.loss << ", fluxes within "
              << largest_error(now.variables.at("fluxes"), truth.stokes) << '\n';
  };
  const LbfgsResult fit = minimise_lbfgs(g, "chi2", guess.all(), {.on_iteration = report});
  std::cout << "Stopped, since " << to_string(fit.stop) << ".\n";
  return types_agree && largest_error(fit.variables.at("fluxes"), truth.stokes) <= 1e-6 ? 0 : 1;
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
