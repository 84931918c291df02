#include "kit/compare.hpp"

#include <cmath>

#include "kit/typing.hpp"

namespace tenon::detail::kit {
namespace {

bool is_finite(c128 value) { return std::isfinite(value.real()) && std::isfinite(value.imag()); }
bool is_nan(c128 value) { return std::isnan(value.real()) || std::isnan(value.imag()); }

std::string text_of(c128 value) {
  if (value.imag() == 0) return number_text(value.real());
  return concat("(", value.real(), ", ", value.imag(), ")");
}

/// Integers have no rounding errors, and doubles could not tell the large ones apart.
void require_equal(const Tensor& actual, const Tensor& expected) {
  const auto got = actual.to_vector<std::int64_t>();
  const auto wanted = expected.to_vector<std::int64_t>();
  const auto text = [&](std::int64_t bits) {
    return actual.dtype() == DType::u64 ? std::to_string(static_cast<std::uint64_t>(bits))
                                        : std::to_string(bits);
  };
  const auto [a, b] = std::ranges::mismatch(got, wanted);
  if (a == got.end()) return;
  fail("element ", position_of(a - got.begin(), actual.shape()), " is ", text(*a), ", not ",
       text(*b));
}

void require_close(const Tensor& actual, const Tensor& expected, const Tolerance& tolerance) {
  require(actual.type() == expected.type(), "it is ", actual.type(), ", not ", expected.type());
  if (actual == expected) return;
  if (is_integer(actual.dtype())) return require_equal(actual, expected);
  const std::vector<c128> got = actual.to_vector<c128>();
  const std::vector<c128> wanted = expected.to_vector<c128>();
  double largest = tolerance.floor;
  for (const c128 value : wanted) {
    if (is_finite(value)) largest = std::max(largest, std::abs(value));
  }
  for (std::int64_t i = 0; i < actual.size(); ++i) {
    if (got[i] == wanted[i] || (is_nan(got[i]) && is_nan(wanted[i]))) continue;
    if (std::abs(got[i] - wanted[i]) <= tolerance.relative * largest) continue;
    fail("element ", position_of(i, actual.shape()), " is ", text_of(got[i]), ", not ",
         text_of(wanted[i]));
  }
}

}  // namespace

Ints position_of(std::int64_t offset, Ints shape) {
  for (int axis = shape.size() - 1; axis >= 0; --axis) {
    const std::int64_t size = shape[axis];
    shape[axis] = offset % size;
    offset /= size;
  }
  return shape;
}

void require_close(const Tensors& actual, const Tensors& expected, const Tolerance& tolerance) {
  require(actual.size() == expected.size(), "there are ", actual.size(), " outputs, not ",
          expected.size());
  for (std::size_t i = 0; i < actual.size(); ++i) {
    within([&] { return concat("output ", i); },
           [&] { require_close(actual[i], expected[i], tolerance); });
  }
}

double rounding_of(DType dtype) {
  if (!is_continuous(dtype)) return 0;
  if (real_type(dtype) == DType::f64) return 1e-12;
  if (real_type(dtype) == DType::f32) return 1e-5;
  // Narrower types compute in f32, but each result is rounded: allow two units in the last place.
  double unit = 0x1p-7;
  const auto survives = [&](double x) {
    return Tensor::full(dtype, {}, x).to_vector<double>()[0] == x;
  };
  while (unit < 1 && !survives(1 + unit)) unit *= 2;
  return 2 * unit;
}

bool all_finite(const Tensors& tensors) {
  return std::ranges::all_of(tensors, [](const Tensor& tensor) {
    return std::ranges::all_of(tensor.to_vector<c128>(), is_finite);
  });
}

Tensors converted_like(const Tensors& tensors, const Tensors& prototypes) {
  Tensors result = tensors;
  for (std::size_t i = 0; i < std::min(result.size(), prototypes.size()); ++i) {
    if (result[i].dtype() != prototypes[i].dtype())
      result[i] = result[i].cast(prototypes[i].dtype());
  }
  return result;
}

}  // namespace tenon::detail::kit
