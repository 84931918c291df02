/// A fast Fourier transform whose butterflies are matrix products.

#include "ops/sequences/fourier.hpp"

#include <bit>
#include <numbers>

#include <tenon/ops/linear.hpp>

#include "core/limits.hpp"
#include "ops/elementwise/formula.hpp"
#include "ops/movement/movement.hpp"

namespace tenon::detail {
namespace {

constexpr std::int64_t largest_radix = 32;
/// Up to here, one product costs less than the padded transforms of a convolution.
constexpr std::int64_t largest_direct = 256;

/// [rows, columns]: the `exponent(row, column)`th powers of the `n`th root of unity.
template <class Exponent>
AnyValue roots(Graph& g, const Ints& shape, std::int64_t n, bool inverse,
               const Exponent& exponent) {
  const double step = (inverse ? 2 : -2) * std::numbers::pi / static_cast<double>(n);
  check_table(g.registry().limits(), DType::c128, shape);
  const Tensor table(DType::c128, shape);
  const std::span<c128> values = table.values<c128>();
  for (std::int64_t i = 0; i < table.size(); ++i) {
    values[i] =
        std::polar(1.0, step * static_cast<double>(exponent(i / shape[1], i % shape[1]) % n));
  }
  return g.constant(table);
}

AnyValue times(const AnyValue& a, const AnyValue& b) { return formula(std::multiplies{}, a, b); }

/// Bluestein's method: 2jk = j² + k² - (k - j)² makes the transform a convolution, which may be
/// padded to a length that has small factors.
AnyValue by_convolution(const AnyValue& x, bool inverse) {
  Graph& g = x.graph();
  const std::int64_t n = x.shape()[0].size();
  const auto padded =
      static_cast<std::int64_t>(std::bit_ceil(static_cast<std::uint64_t>(2 * n - 1)));
  const auto square = [&](std::int64_t row, std::int64_t /*column*/) {
    const std::int64_t distance = std::min(row, padded - row);
    return distance * distance;
  };
  const AnyValue chirp = roots(g, {n, 1}, 2 * n, inverse, square);
  const AnyValue response = fourier_columns(roots(g, {padded, 1}, 2 * n, !inverse, square), false);
  const AnyValue spectrum = fourier_columns(fitted_to(times(x, chirp), 0, padded), false);
  const AnyValue sums = fourier_columns(times(spectrum, response), true);
  return formula([&](Traced sum, Traced phase) { return sum * phase / padded; },
                 part_of(sums, 0, 0, n), chirp);
}

}  // namespace

AnyValue fourier_columns(const AnyValue& x, bool inverse) {
  Graph& g = x.graph();
  const std::int64_t n = x.shape()[0].size();
  const std::int64_t columns = x.shape()[1].size();
  std::int64_t radix = std::min(n, largest_radix);
  while (n % radix != 0) --radix;
  if (radix == 1 && n > largest_direct) return by_convolution(x, inverse);
  if (radix == 1) radix = n;

  const std::int64_t rest = n / radix;
  const AnyValue butterfly = roots(g, {radix, radix}, radix, inverse, std::multiplies{});
  const AnyValue coarse = g.add(ops::MatMul{}, butterfly, reshape(x, {radix, rest * columns}));
  if (rest == 1) return coarse;
  const AnyValue twiddles = roots(g, {radix, rest, 1}, n, inverse, std::multiplies{});
  const AnyValue turned =
      transpose(times(reshape(coarse, {radix, rest, columns}), twiddles), {1, 0, 2});
  return reshape(fourier_columns(reshape(turned, {rest, radix * columns}), inverse), {n, columns});
}

}  // namespace tenon::detail
