#include "ops/sequences/cell_activations.hpp"

#include <sstream>

#include <tenon/ops/activation.hpp>

#include "op/attributes.hpp"
#include "ops/elementwise/formula.hpp"

namespace tenon::detail {
namespace {

using namespace ops;

/// Hands out a list of parameters in order, and then the defaults.
struct Parameters {
  const Floats& given;
  int used = 0;

  float next(float fallback) { return used < given.size() ? given[used++] : fallback; }
};

Activation of(const Op& op) {
  return [op](const AnyValue& x) { return x.graph().value({x.graph().add_node(op, {x})}); };
}

Activation of_formula(const std::function<Traced(const Traced&)>& body) {
  return [body](const AnyValue& x) { return formula(body, x); };
}

Activation named(const std::string& name, Parameters& alphas, Parameters& betas) {
  if (name == "Relu") return of(Relu{});
  if (name == "Tanh") return of(Tanh{});
  if (name == "Sigmoid") return of(Sigmoid{});
  if (name == "Softplus") return of(Softplus{});
  if (name == "Softsign") return of_formula([](auto x) { return x / (1 + math::abs(x)); });
  if (name == "LeakyRelu") return of(LeakyRelu{alphas.next(LeakyRelu{}.alpha)});
  if (name == "HardSigmoid") {
    return of(HardSigmoid{alphas.next(HardSigmoid{}.alpha), betas.next(HardSigmoid{}.beta)});
  }
  const float alpha = alphas.next(1);
  if (name == "Elu") return of(Elu{alpha});
  if (name == "ThresholdedRelu") {
    return of_formula([=](auto x) { return math::where(x > alpha, x, 0); });
  }
  if (name == "Affine") {
    return of_formula([=, beta = betas.next(0)](auto x) { return alpha * x + beta; });
  }
  require(name == "ScaledTanh", "there is no activation ", in_quotes(name));
  return of_formula([=, beta = betas.next(1)](auto x) { return alpha * math::tanh(beta * x); });
}

std::vector<Activation> parsed(const std::string& names, const Recurrent& layer) {
  Parameters alphas{layer.alphas};
  Parameters betas{layer.betas};
  std::vector<Activation> activations;
  std::istringstream words(names);
  for (std::string name; words >> name;) activations.push_back(named(name, alphas, betas));
  return activations;
}

}  // namespace

std::vector<Activation> cell_activations(const Recurrent& layer, int direction) {
  constexpr std::array own{"Relu", "Tanh", "Sigmoid Tanh Tanh", "Sigmoid Tanh"};
  std::vector<Activation> defaults = parsed(own.at(static_cast<int>(layer.cell)), layer);
  if (layer.activations.empty()) return defaults;

  const std::vector<Activation> given = parsed(layer.activations, layer);
  const auto each = std::ssize(defaults);
  // ONNX's own default lists those of two directions, even for a layer that has one.
  const bool has_two = layer.direction == Recurrent::Direction::both;
  require(std::ssize(given) == 2 * each || (std::ssize(given) == each && !has_two), "it needs ",
          each, " activations for each direction, got ", given.size(), " in all");
  return {given.begin() + direction * each, given.begin() + (direction + 1) * each};
}

}  // namespace tenon::detail
