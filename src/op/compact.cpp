#include "op/compact.hpp"

#include <tenon/op/math.hpp>

namespace tenon::detail {
namespace {

using math::where;

constexpr double not_a_number = std::numeric_limits<double>::quiet_NaN();

/// The bits of a small float: a sign, if there is room for one, then the exponent and the mantissa.
struct FloatFormat {
  int exponent_bits;
  int mantissa_bits;
  int bias;
  /// The bit patterns, without a sign, of the largest finite value, of an overflow, and of NaN.
  int largest;
  int overflow;
  int nan;

  bool is_signed() const { return exponent_bits < 8; }
  /// The `uz` formats have none: they use the bits of -0 for their only NaN.
  bool has_negative_zero() const { return nan != sign_bit() || overflow != nan; }
  int sign_bit() const { return 1 << (exponent_bits + mantissa_bits); }
  /// With no mantissa there are no subnormal numbers either, and no zero.
  int first_normal() const { return mantissa_bits > 0 ? 1 : 0; }
  double steps() const { return std::ldexp(1, mantissa_bits); }
  double least_normal() const { return std::ldexp(1, first_normal() - bias); }
};

FloatFormat format_of(DType dtype) {
  switch (dtype) {
    case DType::f8e4m3: return {4, 3, 7, 0x7e, 0x7f, 0x7f};
    case DType::f8e4m3uz: return {4, 3, 8, 0x7f, 0x80, 0x80};
    case DType::f8e5m2: return {5, 2, 15, 0x7b, 0x7c, 0x7e};
    case DType::f8e5m2uz: return {5, 2, 16, 0x7f, 0x80, 0x80};
    case DType::f8e8m0: return {8, 0, 127, 0xfe, 0xff, 0xff};
    // f4e2m1 has no NaN, and turns one into -0.
    default: return {2, 1, 1, 0x7, 0x7, 0x8};
  }
}

// These four are templates, so that plain numbers and traced formulas share one definition.

template <class T>
T decode_float(DType dtype, T code) {
  const FloatFormat f = format_of(dtype);
  const T size = math::fmod(code, f.sign_bit());
  const T exponent = math::floor(size / f.steps());
  const T mantissa = size - exponent * f.steps();
  const T normal = (mantissa + f.steps()) * math::pow(2.0, exponent - f.first_normal());
  T value = where(exponent < f.first_normal(), mantissa, normal) * (f.least_normal() / f.steps());
  value = where(size > f.largest, not_a_number, value);
  if (f.overflow > f.largest && f.overflow != f.nan)
    value = where(size == f.overflow, HUGE_VAL, value);
  return where(code < f.sign_bit(), value,
               f.has_negative_zero() ? -value : where(size == 0, not_a_number, -value));
}

template <class T>
T encode_float(DType dtype, T x) {
  const FloatFormat f = format_of(dtype);
  const T size = math::abs(x);
  // A binary search finds the greatest power of two that does not exceed `size`.
  T unit = f.least_normal();
  T exponent = 0;
  for (int step = 1 << (f.exponent_bits - 1); step > 0; step /= 2) {
    const T next = unit * std::ldexp(1, step);
    exponent = where(size >= next, exponent + step, exponent);
    unit = where(size >= next, next, unit);
  }
  T code = exponent * f.steps() + math::round(size / unit * f.steps());
  if (!f.is_signed()) code = where(x > 0, math::max(code - 1, 0), f.nan);
  code = where(code > f.largest, f.overflow, code);
  const T negative = f.has_negative_zero()
                         ? code + f.sign_bit()
                         : where(code == 0 || code == f.nan, code, code + f.sign_bit());
  if (f.is_signed()) code = where(x < 0 || 1 / x < 0, negative, code);
  return where(x == x, code, f.nan);  // NOLINT(misc-redundant-expression): it tests for NaN.
}

template <class T>
T encode_integer(DType dtype, T x) {
  return primitive<T>(Primitive::bit_and, x, (1 << bit_width(dtype)) - 1);
}

template <class T>
T decode_integer(DType dtype, T code) {
  const int count = 1 << bit_width(dtype);
  const T low = encode_integer(dtype, code);
  return dtype == DType::i4 || dtype == DType::i2 ? where(low < count / 2, low, low - count) : low;
}

bool holds_integers(DType dtype) { return compute_type(dtype) == DType::i64; }

}  // namespace

float decode(DType dtype, std::uint8_t byte) {
  return holds_integers(dtype) ? static_cast<float>(decode_integer<std::int64_t>(dtype, byte))
                               : static_cast<float>(decode_float<double>(dtype, byte));
}

std::uint8_t encode(DType dtype, double value) {
  return holds_integers(dtype)
             ? convert<std::uint8_t>(encode_integer(dtype, convert<std::int64_t>(value)))
             : convert<std::uint8_t>(encode_float(dtype, value));
}

Traced decoded(DType dtype, const Traced& byte) {
  if (holds_integers(dtype)) return decode_integer(dtype, byte.cast(DType::i64));
  return decode_float(dtype, byte.cast(DType::f64)).cast(DType::f64).cast(DType::f32);
}

Traced encoded(DType dtype, const Traced& value) {
  if (holds_integers(dtype)) return encode_integer(dtype, value.cast(DType::i64)).cast(DType::u8);
  return encode_float(dtype, value.cast(DType::f64)).cast(DType::f64).cast(DType::u8);
}

std::pair<double, double> range_of(DType dtype) {
  if (is_compact(dtype) && !holds_integers(dtype)) {
    const double largest = decode(dtype, format_of(dtype).largest);
    return {format_of(dtype).is_signed() ? -largest : decode(dtype, 0), largest};
  }
  const double count = std::ldexp(1, bit_width(dtype));
  const double least = to_string(dtype).starts_with('i') ? -count / 2 : 0;
  return {least, least + count - 1};
}

}  // namespace tenon::detail
