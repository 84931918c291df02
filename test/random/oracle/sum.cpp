#include "sum.hpp"

#include <algorithm>
#include <cfloat>
#include <utility>

namespace tenon::test {
namespace {

/// The most that docs/kernels.md lets Winograd's method be off, relative to an output's own terms.
constexpr double winograd_error = 2e-4;
/// How many terms may be added one after another before a long sum must start a new block.
constexpr double longest_block = 256;

bool is_whole(const Interval& x) {
  return x.is_point() && std::abs(x.low) < 1 / DBL_EPSILON &&
         static_cast<double>(static_cast<std::int64_t>(x.low)) == x.low;
}

}  // namespace

inline void Sum::add_finite(double low, double high) {
  exact_.low += low;
  exact_.high += high;
  positive_ += std::max(high, 0.0);
  negative_ -= std::min(low, 0.0);
  ++terms_;
}

void Sum::add(const Interval& term) {
  if (is_integer(lane_)) {
    exact_ = apply(Primitive::add, lane_, exact_, term);
    return;
  }
  has_only_integers_ = has_only_integers_ && is_whole(term);
  if (term.has_non_finite()) {
    // Which kinds of value the total may have does not depend on the sizes of the finite ones.
    const auto kinds_of = [](Interval x) {
      if (x.has_finite()) x.low = x.high = 1;
      return x;
    };
    const Interval kinds = apply_exactly(Primitive::add, kinds_of(exact_), kinds_of(term));
    const Interval before = std::exchange(exact_, kinds);
    if (kinds.has_finite()) {
      exact_.low = before.low;
      exact_.high = before.high;
    }
  }
  if (term.magnitude() > 0) add_finite(term.low, term.high);
}

void Sum::add_product(const Interval& a, const Interval& b) {
  if (is_integer(lane_)) return add(apply(Primitive::mul, lane_, a, b));
  const double first = a.low * b.low;
  const double last = a.high * b.high;
  if (a.has_non_finite() || b.has_non_finite() || !std::isfinite(first + last)) {
    return add(apply_exactly(Primitive::mul, a, b));
  }
  const double across = a.low * b.high;
  const double back = a.high * b.low;
  const double low = std::min(std::min(first, last), std::min(across, back));
  const double high = std::max(std::max(first, last), std::max(across, back));
  if (low == 0 && high == 0) return;
  has_only_integers_ = has_only_integers_ && is_whole(a) && is_whole(b);
  add_finite(low, high);
}

void Sum::scale(const Interval& factor) {
  const double up = std::max(factor.high, 0.0);
  const double down = std::max(-factor.low, 0.0);
  exact_ = apply_exactly(Primitive::mul, exact_, factor);
  const double positive = positive_ * up + negative_ * down;
  negative_ = positive_ * down + negative_ * up;
  positive_ = positive;
  has_only_integers_ = has_only_integers_ && is_whole(factor);
  // Each term is rounded once more.
  ++terms_;
}

double Sum::relative_error() const {
  if (method_ == Method::winograd) return winograd_error;
  // Each term passes through at most this many roundings: one for its product, and one for each
  // addition within its block and among the blocks.
  const double terms = terms_;
  const double roundings = 1 + std::min(terms, longest_block + 2 * std::sqrt(terms));
  // The oracle's own sum is one long run, which matters only beside f64.
  return (roundings * FloatFormat::of(lane_).epsilon + terms * DBL_EPSILON) / 2;
}

Interval Sum::total() const {
  if (is_integer(lane_)) return exact_;
  const FloatFormat format = FloatFormat::of(lane_);
  const double magnitudes = positive_ + negative_;
  if (has_only_integers_ && magnitudes <= 2 / format.epsilon) return exact_;
  if (terms_ <= 1 && method_ == Method::direct && magnitudes < format.greatest) {
    return with_rounding(exact_, lane_);
  }

  const double error = relative_error() * magnitudes + terms_ * format.least_subnormal;
  Interval total = exact_;
  if (exact_.has_finite() || !exact_.has_non_finite()) {
    // `fmax` and `fmin` also drop the NaN that an overflow of the oracle's own doubles leaves.
    total.low = std::fmax(exact_.low - error, negative_ > 0 ? -DBL_MAX : 0);
    total.high = std::fmin(exact_.high + error, positive_ > 0 ? DBL_MAX : 0);
  }
  // In some order, the terms of one sign come first, and their partial sum may overflow.
  const double most = format.greatest / (1 + relative_error());
  if (positive_ <= most && negative_ <= most) return total;
  const Interval overflow{.low = 0,
                          .high = 0,
                          .has_nan = positive_ > most && negative_ > most,
                          .has_plus_infinity = positive_ > most,
                          .has_minus_infinity = negative_ > most};
  return apply_exactly(Primitive::add, total, overflow);
}

Interval KeptSums::keep(const Sum& sum, Interval total) {
  total.kept_sum = static_cast<std::int32_t>(sums_.size());
  sums_.push_back(sum);
  return total;
}

Intervals KeptSums::keep(const std::vector<Sum>& sums) {
  Intervals totals;
  totals.reserve(sums.size());
  for (const Sum& sum : sums) totals.push_back(keep(sum, sum.total()));
  return totals;
}

Interval KeptSums::folded(const Interval& plain, Primitive primitive, DType lane, const Interval& a,
                          const Interval& b) {
  if (a.kept_sum < 0) return plain;
  Sum sum = sums_[a.kept_sum];
  if (primitive == Primitive::add) {
    sum.add(b);
  } else {
    const Interval factor =
        primitive == Primitive::div ? apply(primitive, lane, Interval::of_real(1), b) : b;
    if (factor.has_non_finite()) return plain;
    sum.scale(factor);
  }
  return keep(sum, hull(plain, sum.total()));
}

Product::Product(DType lane)
    : lane_(lane),
      growing_(converted(Interval::of_integer(1), DType::i64, lane)),
      shrinking_(growing_) {}

void Product::multiply(const Interval& factor) {
  Interval& part = factor.magnitude() > 1 ? growing_ : shrinking_;
  part = apply(Primitive::mul, lane_, part, factor);
}

Interval Product::total() const { return apply(Primitive::mul, lane_, growing_, shrinking_); }

Intervals totals_of(const std::vector<Sum>& sums) {
  Intervals totals(sums.size());
  std::ranges::transform(sums, totals.begin(), &Sum::total);
  return totals;
}

Interval sum_of(std::span<const Interval> terms, DType lane) {
  Sum sum(lane);
  for (const Interval& term : terms) sum.add(term);
  return sum.total();
}

Interval extreme_of(std::span<const Interval> row, Primitive primitive, DType lane) {
  const double identity = primitive == Primitive::min ? HUGE_VAL : -HUGE_VAL;
  Interval extreme =
      row.empty() ? converted(Interval::of_real(identity), DType::f64, lane) : row[0];
  for (const Interval& x : row) extreme = apply(primitive, lane, extreme, x);
  return extreme;
}

Interval mean_of(std::span<const Interval> terms, DType lane) {
  // A sum of f32 is exact in doubles, which f64 has no counterpart of.
  const auto is_first = [&](const Interval& x) { return x.is_point() && x.low == terms[0].low; };
  if (lane == DType::f32 && !terms.empty() && std::ranges::all_of(terms, is_first)) {
    return Interval::of_real(terms[0].low);
  }
  const Interval count = converted(Interval::of_integer(std::ssize(terms)), DType::i64, lane);
  Sum sum(lane);
  for (const Interval& term : terms) sum.add(term);
  const Interval mean = apply(Primitive::div, lane, sum.total(), count);
  if (mean.is_exact() || is_integer(lane) || terms.empty()) return mean;
  // Whole terms have an exact sum, but a kernel may add their shares or their deviations instead.
  sum.scale(apply(Primitive::div, lane, Interval::of_real(1), count));
  return hull(mean, sum.total());
}

}  // namespace tenon::test
