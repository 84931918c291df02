#include "train/lbfgs/line_search.hpp"

#include <algorithm>
#include <cmath>
#include <optional>

namespace tenon::detail {
namespace {

constexpr double sufficient_decrease = 1e-4;
constexpr double flattening = 0.9;
constexpr int most_trials = 30;

/// The minimum of the cubic through two points with their slopes, as a share of the way from `a` to
/// `b`. It is `fallback` if there is none.
double cubic_minimum(const LinePoint& a, const LinePoint& b, double fallback) {
  const double width = b.step - a.step;
  const double from = a.slope * width;
  const double to = b.slope * width;
  const double bend = from + to - 3 * (b.loss - a.loss);
  const double root = std::sqrt(bend * bend - from * to);
  const double share = 1 - (to + root - bend) / (to - from + 2 * root);
  return std::isfinite(share) && share > 0 ? share : fallback;
}

}  // namespace

LineSearch search_line(const Line& line, const LinePoint& start, double first_step) {
  // Once `beyond` is set, a step that meets both conditions lies between it and `best`.
  LinePoint best = start;
  std::optional<LinePoint> beyond;
  double step = first_step;
  double promised = 0;
  for (int trial = 0; trial < most_trials; ++trial) {
    const LinePoint point = line.evaluate(step);
    const LinePoint before = best;
    if (std::isfinite(point.loss + point.slope)) promised = std::max(promised, -point.slope * step);
    const bool is_lower = std::isfinite(point.loss + point.slope) && point.loss < best.loss &&
                          point.loss <= start.loss + sufficient_decrease * step * start.slope;
    // A step that is too short for the loss to show it is followed by a longer one.
    const bool is_unseen = !beyond && point.slope < flattening * start.slope &&
                           std::abs(point.loss - best.loss) <= line.epsilon * std::abs(best.loss);
    if (is_lower) {
      line.accept();
      if (std::abs(point.slope) <= -flattening * start.slope) return LineSearch::found;
      if (point.slope * (point.step - best.step) > 0) beyond = best;
      best = point;
    } else if (!is_unseen) {
      beyond = point;
    }

    if (!beyond) {
      const double growth = is_lower ? std::clamp(cubic_minimum(before, best, 10), 2.0, 10.0) : 10;
      step = before.step + growth * (step - before.step);
      continue;
    }
    const double width = beyond->step - best.step;
    if (std::abs(width * best.slope) <= line.epsilon * std::abs(best.loss)) break;
    step = best.step + width * std::clamp(cubic_minimum(best, *beyond, 0.1), 0.1, 0.9);
  }
  if (best.step > 0) return LineSearch::found;
  return beyond && std::isfinite(beyond->loss + beyond->slope) && promised <= line.noise
             ? LineSearch::flat
             : LineSearch::failed;
}

}  // namespace tenon::detail
