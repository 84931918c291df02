#include "data.hpp"

#include <algorithm>
#include <array>
#include <cmath>
#include <functional>

namespace tenon::test {
namespace {

/// A magnitude whose square overflows the type, and at most one whose sums do.
double huge_in(Dice& dice, DType dtype) {
  if (dtype == DType::f16) return dice.one_of<double>({300, 3000, 12000});
  if (detail::real_type(dtype) == DType::f64 && dice.chance(30)) return 1e160;
  return dice.one_of<double>({1e6, 1e12, 1e20, 1e30, 5e37});
}

/// What makes a number of this distribution from a standard normal one.
std::function<double(double)> shaper(Dice& dice, Distribution distribution, DType dtype,
                                     double deviation) {
  using enum Distribution;
  switch (distribution) {
    case non_negative: return [=](double x) { return deviation * std::abs(x); };
    case sparse: {
      const auto least = dice.one_of<double>({0, 1, 2, 2.7});
      return [=](double x) { return x > least ? deviation * x : 0; };
    }
    case ones: return [](double /*x*/) { return 1.0; };
    case constant: {
      const auto value = dice.one_of<double>({0, 0.1, -0.7, 1.0 / 3, 7, 1234.567, -30000.1});
      return [=](double /*x*/) { return deviation * value; };
    }
    case offset: {
      const auto mean = dice.one_of<double>({5, -20, 273.15, 1e4});
      return [=](double x) { return deviation * (mean + x); };
    }
    case small_integers:
      if (dice.chance(40)) return [](double x) { return std::round(2 * x); };
      return [scale = dice.one_of<double>({1, 60})](double x) {
        return std::floor(scale * std::abs(x));
      };
    case huge: return [scale = huge_in(dice, dtype)](double x) { return scale * x; };
    case tiny: return [scale = huge_in(dice, dtype)](double x) { return x / scale; };
    case log_normal: return [](double x) { return std::exp(2.5 * x); };
    default: return [=](double x) { return deviation * x; };
  }
}

/// Near the limits of the type, or beyond what a float or a double holds exactly.
Tensor large_integers(Dice& dice, DType dtype, const Ints& shape) {
  const int top = bit_width(dtype) - 1;
  const auto exponent = dice.one_of<int>({top, top - 1, std::min(top, 24), std::min(top, 53)});
  const Tensor values(DType::u64, shape);
  for (std::uint64_t& value : values.values<std::uint64_t>()) {
    value = (std::uint64_t{1} << exponent) + dice.between(-5, 5);
  }
  return values.cast(dtype);
}

}  // namespace

std::string to_string(Distribution distribution) {
  constexpr std::array names{"normal", "non-negative",   "sparse", "ones", "constant",
                             "offset", "small integers", "huge",   "tiny", "log-normal"};
  return names.at(static_cast<int>(distribution));
}

Distribution input_distribution(Dice& dice) {
  using enum Distribution;
  return dice.by_share<Distribution>({{normal, 35},
                                      {non_negative, 12},
                                      {sparse, 12},
                                      {ones, 2},
                                      {constant, 7},
                                      {offset, 7},
                                      {small_integers, 10},
                                      {huge, 6},
                                      {tiny, 5},
                                      {log_normal, 4}});
}

Distribution weight_distribution(Dice& dice) {
  using enum Distribution;
  return dice.by_share<Distribution>({{normal, 55},
                                      {non_negative, 15},
                                      {sparse, 8},
                                      {ones, 8},
                                      {constant, 4},
                                      {small_integers, 10}});
}

Tensor draw(Dice& dice, Distribution distribution, DType dtype, const Ints& shape,
            double deviation) {
  if (dtype == DType::boolean) return Tensor::random(dtype, shape, dice.bits());
  if (is_integer(dtype)) {
    const bool is_large =
        distribution == Distribution::huge || distribution == Distribution::offset;
    if (is_large) return large_integers(dice, dtype, shape);
    deviation = 4;
  }
  // A complex number has two parts, and random ones come in pairs anyway.
  const std::int64_t count = detail::product(shape);
  const Tensor pairs =
      Tensor::random(DType::c128, {is_complex(dtype) ? count : (count + 1) / 2}, dice.bits());
  const std::span numbers(reinterpret_cast<double*>(pairs.data()), 2 * pairs.size());
  std::ranges::transform(numbers, numbers.begin(), shaper(dice, distribution, dtype, deviation));
  return Tensor::borrow(is_complex(dtype) ? DType::c128 : DType::f64, shape, pairs.data())
      .cast(dtype);
}

Tensor with_holes(Dice& dice, const Tensor& tensor) {
  const Tensor wide = tensor.cast(DType::f64);
  const std::span values = wide.values<double>();
  const std::int64_t last = wide.size() - 1;
  if (dice.chance(30)) {
    const std::int64_t first = dice.between(0, last);
    std::ranges::fill(values.subspan(first, dice.between(0, last - first)), 0);
  } else {
    for (std::int64_t left = dice.between(1, 3); left > 0; --left) {
      const double outlier = huge_in(dice, tensor.dtype());
      const auto hole = dice.one_of<double>({NAN, HUGE_VAL, -HUGE_VAL, 0.0, -0.0, outlier});
      values[dice.between(0, last)] = hole;
    }
  }
  return wide.cast(tensor.dtype());
}

}  // namespace tenon::test
