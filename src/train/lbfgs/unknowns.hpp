#pragma once

#include <tenon/train/lbfgs.hpp>

namespace tenon::detail {

/// Lays the elements of some variables end to end as real numbers, two for a complex one.
class Unknowns {
 public:
  Unknowns(const NamedTensors& variables,
           const std::map<std::string, LbfgsOptions::Bounds>& bounds);

  /// Takes a tensor for each variable: its value, or its gradient.
  std::vector<double> flattened(const NamedTensors& tensors) const;
  /// Gives the variables these values, in their own types.
  NamedTensors variables(std::span<const double> numbers) const;

  double clamped(std::size_t i, double x) const {
    return bounds_.empty() ? x : std::clamp(x, bounds_[i].low, bounds_[i].high);
  }
  /// True if unknown `i`, at `x`, is on a bound that keeps it from going in this direction.
  bool is_blocked(std::size_t i, double x, double direction) const {
    if (bounds_.empty()) return false;
    return direction < 0 ? x <= bounds_[i].low : direction > 0 && x >= bounds_[i].high;
  }

  /// The relative rounding of the coarsest type that a variable is computed in.
  double epsilon() const { return epsilon_; }

 private:
  std::vector<NamedType> types_;
  /// For each unknown, or empty if none has any.
  std::vector<LbfgsOptions::Bounds> bounds_;
  double epsilon_ = std::numeric_limits<double>::epsilon();
};

}  // namespace tenon::detail
