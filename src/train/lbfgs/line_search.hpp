#pragma once

/// The search for a step that meets the strong Wolfe conditions: the loss falls enough, and its
/// slope has flattened. It follows section 3.5 of Nocedal and Wright's "Numerical Optimization".

#include <cstdint>
#include <functional>

namespace tenon::detail {

/// The loss and its slope at some step along a line.
struct LinePoint {
  double step;
  double loss;
  double slope;
};

enum class LineSearch : std::uint8_t {
  /// A step was accepted. Where a corner or rounding leaves no flat slope, it only lowers the loss.
  found,
  /// No step lowers the loss, and the slopes promised no more than rounding could hide.
  flat,
  /// No step lowers the loss, though the slopes promised that one would.
  failed
};

struct Line {
  std::function<LinePoint(double step)> evaluate;
  /// Called if the point that was just evaluated is the best so far. The last such is the result.
  std::function<void()> accept;
  /// The relative rounding of one operation.
  double epsilon;
  /// A change of the loss that all its rounding errors together might hide.
  double noise;
};

/// `start` is at step 0 and has a negative slope. A point that is not finite counts as too high.
LineSearch search_line(const Line& line, const LinePoint& start, double first_step);

}  // namespace tenon::detail
