/// Bounds are met by projection. Unknowns that the gradient presses against a bound are held there,
/// the others take a quasi-Newton step, and the line search bends along any bound that it meets.

#include <deque>

#include <tenon/train/lbfgs.hpp>

#include "train/lbfgs/line_search.hpp"
#include "train/lbfgs/unknowns.hpp"

namespace tenon {
namespace detail {
namespace {

using Vector = std::vector<double>;
using Objective = std::function<LossAndGradients(const NamedTensors&)>;

Vector difference(Vector a, const Vector& b) {
  for (std::size_t i = 0; i < a.size(); ++i) a[i] -= b[i];
  return a;
}

/// Vector arithmetic that leaves out the unknowns which are held at a bound.
struct FreeUnknowns {
  std::vector<std::uint8_t> is_free;

  double dot(const Vector& a, const Vector& b) const {
    double sum = 0;
    for (std::size_t i = 0; i < a.size(); ++i) sum += is_free[i] != 0 ? a[i] * b[i] : 0;
    return sum;
  }
  void add(Vector& y, double factor, const Vector& x) const {
    for (std::size_t i = 0; i < y.size(); ++i) y[i] += is_free[i] != 0 ? factor * x[i] : 0;
  }
};

class Lbfgs {
 public:
  Lbfgs(const Objective& objective, const NamedTensors& start, const LbfgsOptions& options)
      : objective_(objective), options_(options), unknowns_(start, options.bounds) {
    require(options.history >= 1, "L-BFGS needs a history of at least 1, got ", options.history);
    move_to(evaluate(unknowns_.flattened(start)));
    first_loss_ = here_.loss;
    require(std::isfinite(here_.loss), "the loss is ", here_.loss, " at the start");
    require(std::ranges::all_of(here_.gradient, [](double each) { return std::isfinite(each); }),
            "the gradient is not finite at the start");
  }

  LbfgsResult run() {
    const LbfgsStop stop = iterate();
    return {progress_, stop};
  }

 private:
  struct Point {
    Vector x;
    NamedTensors variables;
    double loss = 0;
    Vector gradient;
  };
  /// One step, and what it did to the gradient.
  struct Change {
    Vector s;
    Vector y;
  };

  LbfgsStop iterate() {
    const double small_gradient = options_.gradient_tolerance * progress_.gradient_norm;
    while (progress_.gradient_norm > small_gradient) {
      if (progress_.iterations >= options_.max_iterations) return LbfgsStop::iteration_limit;
      const double before = here_.loss;
      LineSearch outcome = step();
      if (outcome != LineSearch::found && !history_.empty()) {
        // The estimate of the curvature may be what stands in the way.
        history_.clear();
        outcome = step();
      }
      if (outcome == LineSearch::failed) return LbfgsStop::line_search_failed;
      if (outcome == LineSearch::flat) return LbfgsStop::flat_loss;
      ++progress_.iterations;
      if (options_.on_iteration) options_.on_iteration(progress_);
      if (options_.stop_when && options_.stop_when(progress_)) return LbfgsStop::requested;
      if (before - here_.loss <= options_.loss_tolerance * std::abs(before)) {
        return LbfgsStop::flat_loss;
      }
    }
    return LbfgsStop::small_gradient;
  }

  LineSearch step() {
    const Vector direction = descent_direction();
    Point latest;
    Point best;
    const auto along = [&](double length) {
      Vector x = here_.x;
      free_.add(x, length, direction);
      latest = evaluate(std::move(x));
      return LinePoint{length, latest.loss, slope_at(latest, direction)};
    };
    const LinePoint start{0, here_.loss, slope_at(here_, direction)};
    if (!(start.slope < 0)) return LineSearch::failed;
    // Where a loss tends to 0, it is a difference of terms that stay as large as they began.
    const double epsilon = unknowns_.epsilon();
    const double noise =
        std::sqrt(epsilon) * std::abs(here_.loss) + epsilon * std::abs(first_loss_);
    const LineSearch outcome =
        search_line({along, [&] { best = std::move(latest); }, epsilon, noise}, start, 1);
    if (outcome != LineSearch::found) return outcome;
    if (std::ssize(history_) == options_.history) history_.pop_back();
    history_.push_front({difference(best.x, here_.x), difference(best.gradient, here_.gradient)});
    move_to(std::move(best));
    return outcome;
  }

  /// The two-loop recursion, which multiplies the gradient by the estimated inverse Hessian.
  Vector descent_direction() {
    struct Correction {
      const Change& change;
      double curvature;
      double weight;
    };
    Vector direction(here_.x.size());
    free_.add(direction, -1, here_.gradient);
    std::vector<Correction> corrections;
    for (const Change& change : history_) {
      const double curvature = free_.dot(change.s, change.y);
      // Leaving these out keeps the estimate positive definite.
      if (!(curvature > 0)) continue;
      corrections.push_back({change, curvature, free_.dot(change.s, direction) / curvature});
      free_.add(direction, -corrections.back().weight, change.y);
    }
    if (!corrections.empty()) {
      const Correction& newest = corrections.front();
      scale_ = newest.curvature / free_.dot(newest.change.y, newest.change.y);
    } else if (scale_ == 0) {
      scale_ = 1 / progress_.gradient_norm / std::sqrt(static_cast<double>(direction.size()));
    }
    for (double& each : direction) each *= scale_;
    for (; !corrections.empty(); corrections.pop_back()) {
      const auto& [change, curvature, weight] = corrections.back();
      free_.add(direction, weight - free_.dot(change.y, direction) / curvature, change.s);
    }
    return direction;
  }

  double slope_at(const Point& point, const Vector& direction) const {
    double slope = 0;
    for (std::size_t i = 0; i < direction.size(); ++i) {
      // A blocked unknown adds 0, unless its gradient is not finite.
      slope += point.gradient[i] *
               (unknowns_.is_blocked(i, point.x[i], direction[i]) ? 0 : direction[i]);
    }
    return slope;
  }

  Point evaluate(Vector x) {
    for (std::size_t i = 0; i < x.size(); ++i) x[i] = unknowns_.clamped(i, x[i]);
    NamedTensors variables = unknowns_.variables(x);
    const LossAndGradients found = objective_(variables);
    ++progress_.evaluations;
    return {std::move(x), std::move(variables), found.loss, unknowns_.flattened(found.gradients)};
  }

  void move_to(Point point) {
    here_ = std::move(point);
    progress_.variables = here_.variables;
    progress_.loss = here_.loss;
    progress_.gradient_norm = 0;
    free_.is_free.clear();
    for (std::size_t i = 0; i < here_.x.size(); ++i) {
      const double slope = here_.gradient[i];
      const bool is_free = !unknowns_.is_blocked(i, here_.x[i], -slope);
      free_.is_free.push_back(is_free ? 1 : 0);
      if (is_free) progress_.gradient_norm = std::max(progress_.gradient_norm, std::abs(slope));
    }
  }

  const Objective& objective_;
  const LbfgsOptions& options_;
  Unknowns unknowns_;
  Point here_;
  FreeUnknowns free_;
  /// The newest comes first.
  std::deque<Change> history_;
  /// The inverse Hessian that the history corrects, as a multiple of the identity. The first makes
  /// a step no longer than 1.
  double scale_ = 0;
  double first_loss_ = 0;
  LbfgsProgress progress_;
};

}  // namespace
}  // namespace detail

LbfgsResult minimise_lbfgs(const std::function<LossAndGradients(const NamedTensors&)>& objective,
                           const NamedTensors& start, const LbfgsOptions& options) {
  return detail::Lbfgs(objective, start, options).run();
}

std::string to_string(LbfgsStop stop) {
  switch (stop) {
    case LbfgsStop::small_gradient: return "the gradient is small";
    case LbfgsStop::flat_loss: return "the loss no longer falls";
    case LbfgsStop::line_search_failed: return "no step along the gradient lowers the loss";
    case LbfgsStop::iteration_limit: return "the limit on iterations is reached";
    default: return "the caller stopped it";
  }
}

}  // namespace tenon
