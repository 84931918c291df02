#pragma once

#include "draft.hpp"

namespace tenon::test {

/// What a case may give. Most results must be close to those of the portable kernels, run without
/// optimisation. But a graph may magnify its rounding without bound, as `Floor` and `Div` do. So
/// a result that is not close may still lie in the range that the same kernels cover when each
/// node's output is jittered a little.
class Oracle {
 public:
  /// Throws if the case does not run.
  explicit Oracle(const Case& subject);

  const Tensors& expected() const { return expected_; }
  /// Throws an Error that names the first wrong element.
  void check(const Tensors& actual);
  /// Whether `check` has needed the ranges.
  bool has_jittered() const { return !ranges_.empty(); }
  /// Whether jitter keeps all outputs close.
  bool is_well_conditioned() const;
  /// Whether no node gives NaN or an infinity.
  bool stays_finite() const;
  /// Whether no convolution has such weights. A kernel may skip padding, or multiply them by it.
  bool has_finite_filters() const;

 private:
  /// Of one real number.
  struct Range {
    double low = HUGE_VAL;
    double high = -HUGE_VAL;
    bool has_nan = false;

    double width() const { return high > low ? high - low : 0; }
    void include(double value);
    bool admits(double value, double margin) const;
  };

  /// By output and number.
  using Ranges = std::vector<std::vector<Range>>;

  Ranges find_ranges(std::uint64_t runs) const;

  const Case& case_;
  Tensors expected_;
  double tolerance_ = 0;
  /// Of a few runs and of many, once they are needed.
  Ranges ranges_;
  Ranges full_ranges_;
};

}  // namespace tenon::test
