#pragma once

/// The two 16-bit floats. They are storage types, so arithmetic on them happens in `float`:
///
///     const f16 x(0.1F);
///     const float y = x * 2;

#include <bit>
#include <cstdint>

namespace tenon {

/// IEEE 754's binary16, with 5 bits of exponent and 10 of mantissa.
struct f16 {
  std::uint16_t bits = 0;

  f16() = default;
  /// Rounds to nearest, ties to even.
  explicit constexpr f16(float value) {
    const auto all = std::bit_cast<std::uint32_t>(value);
    const std::uint32_t magnitude = all & 0x7fffffffU;
    std::uint32_t half = 0;
    if (magnitude >= std::bit_cast<std::uint32_t>(65536.0F)) {
      half = magnitude > 0x7f800000U ? 0x7e00U : 0x7c00U;
    } else if (magnitude < std::bit_cast<std::uint32_t>(0x1p-14F)) {
      // Floats near 0.5 are spaced like subnormal halves, so the addition does the rounding.
      half = std::bit_cast<std::uint32_t>(std::bit_cast<float>(magnitude) + 0.5F) & 0x7ffU;
    } else {
      half = (magnitude - (exponent_gap << 23U) + 0xfffU + ((magnitude >> 13U) & 1U)) >> 13U;
    }
    bits = static_cast<std::uint16_t>(half | ((all >> 16U) & 0x8000U));
  }

  constexpr operator float() const {
    const std::uint32_t magnitude = bits & 0x7fffU;
    float value = static_cast<float>(magnitude) * 0x1p-24F;
    if (magnitude >= 0x400U) {
      const std::uint32_t gap = magnitude >= 0x7c00U ? 2 * exponent_gap : exponent_gap;
      value = std::bit_cast<float>((magnitude << 13U) + (gap << 23U));
    }
    return (bits & 0x8000U) != 0 ? -value : value;
  }

 private:
  /// The difference between the exponent biases of the two formats.
  static constexpr std::uint32_t exponent_gap = 127 - 15;
};

/// bfloat16: the upper half of a float, with 8 bits of exponent and 7 of mantissa.
struct bf16 {
  std::uint16_t bits = 0;

  bf16() = default;
  /// Rounds to nearest, ties to even.
  explicit constexpr bf16(float value) {
    const auto all = std::bit_cast<std::uint32_t>(value);
    const bool is_nan = (all & 0x7fffffffU) > 0x7f800000U;
    const std::uint32_t rounded = is_nan ? all | 0x400000U : all + 0x7fffU + ((all >> 16U) & 1U);
    bits = static_cast<std::uint16_t>(rounded >> 16U);
  }

  constexpr operator float() const { return std::bit_cast<float>(std::uint32_t{bits} << 16U); }
};

}  // namespace tenon
