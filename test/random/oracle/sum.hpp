#pragma once

/// Sums and other reductions, whose terms an implementation may take in any order.

#include <span>

#include "interval.hpp"

namespace tenon::test {

/// The rounding error of a sum is bounded by a multiple of the sum of the magnitudes of its own
/// terms. A sum of terms of one sign keeps that sign, and a sum of small integers is exact.
class Sum {
 public:
  enum class Method : std::uint8_t { direct, winograd };

  explicit Sum(DType lane, Method method = Method::direct) : lane_(lane), method_(method) {}

  void add(const Interval& term);
  void add_product(const Interval& a, const Interval& b);
  /// Multiplies each term, as folding a scale into the weights does.
  void scale(const Interval& factor);

  Interval total() const;

 private:
  void add_finite(double low, double high);
  double relative_error() const;

  /// The total without rounding.
  Interval exact_ = Interval::of_integer(0);
  /// The most that the positive terms, and the magnitudes of the negative ones, add up to.
  double positive_ = 0;
  double negative_ = 0;
  /// Zeros do not count, since adding one is exact.
  std::int32_t terms_ = 0;
  bool has_only_integers_ = true;
  DType lane_;
  Method method_;
};

/// The sums of products and convolutions. An optimiser may fold a later scale or shift into them,
/// and the error of the result is then relative to their terms, not to their total.
class KeptSums {
 public:
  /// Their totals, marked so that `folded` finds them again.
  Intervals keep(const std::vector<Sum>& sums);
  /// Widens `plain`, which is `a` combined with `b`, by what folding `b` into the sum `a` may give.
  Interval folded(const Interval& plain, Primitive primitive, DType lane, const Interval& a,
                  const Interval& b);

 private:
  Interval keep(const Sum& sum, Interval total);

  std::vector<Sum> sums_;
};

/// A product whose partial results may overflow, underflow or both, depending on the order.
class Product {
 public:
  explicit Product(DType lane);

  void multiply(const Interval& factor);
  Interval total() const;

 private:
  DType lane_;
  /// The products of the factors above 1 in magnitude, and of the others. Every partial product
  /// lies between these two.
  Interval growing_;
  Interval shrinking_;
};

Intervals totals_of(const std::vector<Sum>& sums);

Interval sum_of(std::span<const Interval> terms, DType lane);
/// `primitive` is `min` or `max`.
Interval extreme_of(std::span<const Interval> row, Primitive primitive, DType lane);
/// The mean of equal numbers is that number, which is what makes the norm of a constant row zero.
Interval mean_of(std::span<const Interval> terms, DType lane);

}  // namespace tenon::test
