#pragma once

#include <concepts>
#include <memory>

#include <tenon/core/primitive.hpp>

namespace tenon::detail {

struct Term;

/// The symbolic scalar that a formula is called with. It records the primitives applied to it.
///
/// A complex value is a pair of real terms, so no engine needs complex arithmetic. A literal has no
/// type of its own and takes that of the value it meets.
class Traced {
 public:
  Traced() : Traced(0) {}
  template <std::integral T>
  Traced(T value) : Traced(integer(static_cast<std::int64_t>(value))) {}
  template <std::floating_point T>
  Traced(T value) : Traced(real(static_cast<double>(value))) {}

  explicit Traced(std::shared_ptr<const Term> term) : re_(std::move(term)) {}

  static Traced input(int index, DType dtype);
  static Traced record(Primitive p, const Traced& a, const Traced& b = {});
  static Traced where(const Traced& condition, const Traced& a, const Traced& b);
  static Traced complex(const Traced& re, const Traced& im);

  Traced real() const { return {re_, nullptr}; }
  Traced imag() const { return im_ ? Traced(im_, nullptr) : Traced(0); }
  /// The value as it would be after a store to a tensor of `dtype`.
  Traced cast(DType dtype) const;

  bool is_complex() const { return im_ != nullptr; }
  /// The real part's term.
  const Term& term() const { return *re_; }

  /// A formula cannot branch with `if` or `?:`, since it is traced once for all elements.
  template <bool Allowed = false>
  explicit operator bool() const {
    static_assert(Allowed,
                  "a formula cannot branch on its arguments: use math::where(condition, a, b), or "
                  "math::sum for a loop");
    return false;
  }

  // clang-format off
  friend Traced operator-(const Traced& a) { return record(Primitive::neg, a); }
  friend Traced operator+(const Traced& a, const Traced& b) { return record(Primitive::add, a, b); }
  friend Traced operator-(const Traced& a, const Traced& b) { return record(Primitive::sub, a, b); }
  friend Traced operator*(const Traced& a, const Traced& b) { return record(Primitive::mul, a, b); }
  friend Traced operator/(const Traced& a, const Traced& b) { return record(Primitive::div, a, b); }
  /// As in C++, it has the sign of `a`.
  friend Traced operator%(const Traced& a, const Traced& b) { return record(Primitive::rem, a, b); }
  // clang-format on
  Traced& operator+=(const Traced& other) { return *this = *this + other; }
  Traced& operator-=(const Traced& other) { return *this = *this - other; }
  Traced& operator*=(const Traced& other) { return *this = *this * other; }
  Traced& operator/=(const Traced& other) { return *this = *this / other; }
  Traced& operator%=(const Traced& other) { return *this = *this % other; }

  friend Traced operator<(const Traced& a, const Traced& b) {
    return record(Primitive::less, a, b);
  }
  friend Traced operator<=(const Traced& a, const Traced& b) {
    return record(Primitive::less_equal, a, b);
  }
  friend Traced operator==(const Traced& a, const Traced& b) {
    return record(Primitive::equal, a, b);
  }
  friend Traced operator>(const Traced& a, const Traced& b) { return b < a; }
  friend Traced operator>=(const Traced& a, const Traced& b) { return b <= a; }
  friend Traced operator!=(const Traced& a, const Traced& b) { return !(a == b); }
  friend Traced operator!(const Traced& a) { return a == Traced(0); }
  friend Traced operator&&(const Traced& a, const Traced& b) {
    return record(Primitive::min, a.cast(DType::boolean), b.cast(DType::boolean));
  }
  friend Traced operator||(const Traced& a, const Traced& b) {
    return record(Primitive::max, a.cast(DType::boolean), b.cast(DType::boolean));
  }

 private:
  using Part = std::shared_ptr<const Term>;

  Traced(Part re, Part im) : re_(std::move(re)), im_(std::move(im)) {}
  static Traced integer(std::int64_t value);
  static Traced real(double value);
  static Traced record_complex(Primitive p, const Traced& a, const Traced& b);

  Part re_;
  Part im_;
};

template <class Number>
  requires std::is_arithmetic_v<Number>
void operator+=(Number& /*total*/, const Traced& /*term*/) {
  static_assert(sizeof(Number) == 0,
                "a plain number cannot hold a traced one: declare it as math::Scalar");
}

}  // namespace tenon::detail
