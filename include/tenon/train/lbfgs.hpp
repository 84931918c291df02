#pragma once

/// Limited-memory BFGS, for a smooth loss that is computed from all of its data:
///
///     const LbfgsResult fit = minimise_lbfgs(graph, "chi2", inputs, {.max_iterations = 50});
///     Tensor fluxes = fit.variables.at("fluxes");
///
/// An iteration may run the graph several times, so unlike `minimise` this is no pass. It works on
/// the host, in double precision.

#include <cmath>

#include <tenon/runtime/compile.hpp>
#include <tenon/train/gradient.hpp>

namespace tenon {

/// Where a minimisation stands.
struct LbfgsProgress {
  NamedTensors variables{};
  double loss = 0;
  /// The largest element of the gradient, among those that no bound holds back.
  double gradient_norm = 0;
  int iterations = 0;
  /// Of the loss with its gradient.
  int evaluations = 0;
};

enum class LbfgsStop : std::uint8_t {
  /// `gradient_tolerance` is met.
  small_gradient,
  /// `loss_tolerance` is met, or rounding hides whatever is left to gain.
  flat_loss,
  /// No step along the gradient lowers the loss, though the gradient says that one should. The loss
  /// may be noisy, have a corner, or have a wrong gradient.
  line_search_failed,
  iteration_limit,
  /// `stop_when` returned true.
  requested
};

std::string to_string(LbfgsStop stop);

/// It holds the lowest point of all iterations, whatever the reason for stopping.
struct LbfgsResult : LbfgsProgress {
  LbfgsStop stop = LbfgsStop::small_gradient;

  bool converged() const {
    return stop == LbfgsStop::small_gradient || stop == LbfgsStop::flat_loss;
  }
};

/// Both tolerances are relative, so the units of the loss do not matter.
struct LbfgsOptions {
  struct Bounds {
    double low = -HUGE_VAL;
    double high = HUGE_VAL;
  };

  int max_iterations = 1000;
  /// How many recent steps estimate the curvature. Each takes 16 bytes for each real unknown.
  int history = 10;
  /// It stops when `gradient_norm` has fallen to this share of its first value.
  double gradient_tolerance = 1e-12;
  /// It stops when an iteration lowers the loss by no more than this share.
  double loss_tolerance = 1e-12;
  /// For all elements of the real variables that it names. A start outside them is moved inside.
  std::map<std::string, Bounds> bounds{};
  // These two are called after each iteration.
  std::function<void(const LbfgsProgress&)> on_iteration{};
  std::function<bool(const LbfgsProgress&)> stop_when{};

  // The rest apply only to a graph.

  /// The variables to change. Empty means the same as in `TrainingOptions`.
  std::vector<std::string> parameters{};
  Recompute recompute{};
  CompileOptions compile{};
};

/// Lowers the output `loss`, or the sum of its elements, from the initial values of the graph's
/// variables. Each run gets the same inputs, and finds the other variables at their initial values.
LbfgsResult minimise_lbfgs(Graph graph, const std::string& loss,
                           const std::vector<Tensor>& inputs = {},
                           const LbfgsOptions& options = {});

struct LossAndGradients {
  double loss;
  /// One for each variable, under its name and of its shape.
  NamedTensors gradients;
};

/// Lowers any function, such as a sum over several runs of a program.
LbfgsResult minimise_lbfgs(const std::function<LossAndGradients(const NamedTensors&)>& objective,
                           const NamedTensors& start, const LbfgsOptions& options = {});

}  // namespace tenon
