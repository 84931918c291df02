#include "cli/checked_cast.hpp"

#include <cmath>

#include <fmt/core.h>

#include "kit/compare.hpp"

namespace tenon::cli {
namespace {

/// Unlike a double, it holds every element of every type exactly.
using Exact = std::complex<long double>;
static_assert(std::numeric_limits<long double>::digits >= 64);

using ElementReader = Exact (*)(const Tensor& tensor, std::int64_t index);

ElementReader reader_of(DType dtype) {
  return visit(dtype, []<class T>(std::type_identity<T>) -> ElementReader {
    return [](const Tensor& tensor, std::int64_t index) {
      const T value = reinterpret_cast<const T*>(tensor.data())[index];
      if constexpr (detail::Complex<T>) {
        return Exact(value.real(), value.imag());
      } else {
        return Exact(detail::convert<long double>(value));
      }
    };
  });
}

bool holds_fractions(DType dtype) { return detail::compute_type(dtype) > DType::u64; }

bool is_rounding_of(long double given, long double result, DType dtype) {
  if (std::isnan(given)) return std::isnan(result);
  if (std::isinf(given)) return result == given;
  // This type has no infinity, so whatever would round to 8 or more becomes its largest value, 6.
  return std::isfinite(result) && (dtype != DType::f4e2m1 || std::abs(given) < 7);
}

std::string value_text(Exact value, DType dtype) {
  if (!holds_fractions(dtype)) return fmt::format("{:.0f}", value.real());
  const auto part = [&](long double number) {
    return size_of(detail::real_type(dtype)) == 8 ? detail::concat(static_cast<double>(number))
                                                  : detail::concat(static_cast<float>(number));
  };
  if (!is_complex(dtype)) return part(value.real());
  return fmt::format("{}{}{}j", part(value.real()), std::signbit(value.imag()) ? "" : "+",
                     part(value.imag()));
}

}  // namespace

Tensor checked_cast(const Tensor& tensor, DType dtype) {
  if (tensor.dtype() == dtype) return tensor;
  const Tensor result = tensor.cast(dtype);
  const ElementReader read_given = reader_of(tensor.dtype());
  const ElementReader read_result = reader_of(dtype);
  const bool may_round = holds_fractions(tensor.dtype()) && holds_fractions(dtype);
  for (std::int64_t i = 0; i < tensor.size(); ++i) {
    const Exact given = read_given(tensor, i);
    const Exact got = read_result(result, i);
    if (got == given) continue;
    if (may_round && is_rounding_of(given.real(), got.real(), dtype) &&
        (is_complex(dtype) ? is_rounding_of(given.imag(), got.imag(), dtype) : given.imag() == 0)) {
      continue;
    }
    fail("the value ", value_text(given, tensor.dtype()), " at ",
         detail::kit::position_of(i, tensor.shape()), " does not fit in ", dtype);
  }
  return result;
}

}  // namespace tenon::cli
