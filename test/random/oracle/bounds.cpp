#include "bounds.hpp"

#include <algorithm>

#include "engine/operand.hpp"

namespace tenon::test {

Bounds Bounds::of(const Tensor& tensor) {
  Bounds bounds{tensor.dtype(), tensor.shape(), {}};
  const DType part = detail::real_type(tensor.dtype());
  const Tensor flat =
      Tensor::borrow(part, {tensor.size() * detail::parts_of(tensor.dtype())}, tensor.data());
  bounds.numbers.reserve(flat.size());
  if (is_float(part)) {
    for (const double x : flat.to_vector<double>()) bounds.numbers.push_back(Interval::of_real(x));
  } else {
    for (const std::int64_t x : flat.to_vector<std::int64_t>()) {
      bounds.numbers.push_back(Interval::of_integer(x, part));
    }
  }
  return bounds;
}

Bounds Bounds::filled(const TensorType& type, const Interval& value) {
  const std::int64_t count = type.shape.element_count() * detail::parts_of(type.element());
  return {type.element(), type.shape.sizes(), Intervals(count, value)};
}

bool Bounds::is_exact() const { return std::ranges::all_of(numbers, &Interval::is_exact); }

void Bounds::round() {
  if (!is_half()) return;
  for (Interval& x : numbers) x = rounded_to(x, dtype);
}

void Bounds::allow_rounding() {
  if (!is_half()) return;
  for (Interval& x : numbers) x = converted(x, DType::f32, dtype);
}

Tensor Bounds::ends(double Interval::* end) const {
  if (is_integer(lane())) {
    std::vector<std::int64_t> values;
    for (const Interval& x : numbers) {
      values.push_back(x.is_point() ? x.bits : detail::convert<std::int64_t>(x.*end));
    }
    return Tensor::of(shape, values).cast(dtype);
  }
  std::vector<double> values;
  for (const Interval& x : numbers) {
    const double infinity = x.has_plus_infinity ? HUGE_VAL : -HUGE_VAL;
    values.push_back(x.has_finite() ? x.*end : x.has_nan ? NAN : infinity);
  }
  return Tensor::of(shape, values).cast(wide_type());
}

std::vector<std::int64_t> offsets_of(const Ints& shape, const Ints& strides) {
  std::vector<std::int64_t> offsets{0};
  for (int axis = 0; axis < shape.size(); ++axis) {
    std::vector<std::int64_t> longer;
    longer.reserve(offsets.size() * shape[axis]);
    for (const std::int64_t start : offsets) {
      for (std::int64_t i = 0; i < shape[axis]; ++i) longer.push_back(start + i * strides[axis]);
    }
    offsets = std::move(longer);
  }
  return offsets;
}

}  // namespace tenon::test
