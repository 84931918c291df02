#pragma once

#include <array>
#include <span>
#include <vector>

#include <tenon/op/traced.hpp>

namespace tenon::detail {

/// A small vector or matrix inside an indexed body, such as a particle's position or a filter's
/// state. Arithmetic works on each element, and a scalar broadcasts.
///
/// It stores nothing: it is one expression in indices of its own, which a subscript replaces.
class TracedArray {
 public:
  TracedArray() = default;
  template <std::convertible_to<Traced> Scalar>
  TracedArray(const Scalar& scalar) : element_(scalar) {}
  TracedArray(std::vector<Traced> axes, Traced element)
      : axes_(std::move(axes)), element_(std::move(element)) {}

  /// As in a port, a negative position counts from the end, and one out of range is an error.
  template <std::convertible_to<Traced>... Position>
  Traced operator()(const Position&... position) const {
    return at(std::array<Traced, sizeof...(Position)>{position...});
  }
  Traced operator[](const Traced& position) const { return (*this)(position); }
  /// Of a matrix.
  TracedArray row(const Traced& position) const;
  Traced extent(int axis) const;

  static TracedArray record(Primitive p, const TracedArray& a, const TracedArray& b = {});
  static TracedArray where(const TracedArray& condition, const TracedArray& a,
                           const TracedArray& b);

  // clang-format off
  friend TracedArray operator-(const TracedArray& a) { return record(Primitive::neg, a); }
  friend TracedArray operator+(const TracedArray& a, const TracedArray& b) { return record(Primitive::add, a, b); }
  friend TracedArray operator-(const TracedArray& a, const TracedArray& b) { return record(Primitive::sub, a, b); }
  friend TracedArray operator*(const TracedArray& a, const TracedArray& b) { return record(Primitive::mul, a, b); }
  friend TracedArray operator/(const TracedArray& a, const TracedArray& b) { return record(Primitive::div, a, b); }
  friend TracedArray operator<(const TracedArray& a, const TracedArray& b) { return record(Primitive::less, a, b); }
  friend TracedArray operator<=(const TracedArray& a, const TracedArray& b) { return record(Primitive::less_equal, a, b); }
  friend TracedArray operator==(const TracedArray& a, const TracedArray& b) { return record(Primitive::equal, a, b); }
  friend TracedArray operator>(const TracedArray& a, const TracedArray& b) { return b < a; }
  friend TracedArray operator>=(const TracedArray& a, const TracedArray& b) { return b <= a; }
  friend TracedArray operator!=(const TracedArray& a, const TracedArray& b) { return (a == b) == 0; }
  // clang-format on
  TracedArray& operator+=(const TracedArray& other) { return *this = *this + other; }
  TracedArray& operator-=(const TracedArray& other) { return *this = *this - other; }
  TracedArray& operator*=(const TracedArray& other) { return *this = *this * other; }
  TracedArray& operator/=(const TracedArray& other) { return *this = *this / other; }

  // Internal. A scalar has no axes.
  const std::vector<Traced>& axes() const { return axes_; }
  const Traced& element() const { return element_; }

 private:
  Traced at(std::span<const Traced> position) const;

  std::vector<Traced> axes_;
  Traced element_;
};

}  // namespace tenon::detail
