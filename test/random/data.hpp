#pragma once

/// Tensors like those of real models. Normally distributed numbers alone would never have an empty
/// window, a constant row or a sum that overflows, which is where fast methods go wrong.

#include <tenon/core/tensor.hpp>

#include "dice.hpp"

namespace tenon::test {

enum class Distribution : std::uint8_t {
  normal,
  non_negative,
  /// Mostly zeros, and otherwise positive, like a mask or the output of a rectifier.
  sparse,
  ones,
  constant,
  /// With a mean that is large beside the deviation, like temperatures in kelvin.
  offset,
  small_integers,
  huge,
  tiny,
  /// Positive, and spread over many orders of magnitude, like a power spectrum.
  log_normal
};

std::string to_string(Distribution distribution);

Distribution input_distribution(Dice& dice);
Distribution weight_distribution(Dice& dice);

/// `deviation` scales the distributions that have no natural size.
Tensor draw(Dice& dice, Distribution distribution, DType dtype, const Ints& shape,
            double deviation);

/// Sets a stretch of a real tensor to zero, or a few elements to NaN, an infinity or an outlier.
Tensor with_holes(Dice& dice, const Tensor& tensor);

}  // namespace tenon::test
