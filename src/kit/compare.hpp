#pragma once

/// Compares computed tensors with expected ones.

#include <tenon/core/tensor.hpp>

namespace tenon::detail::kit {

using Tensors = std::vector<Tensor>;

struct Tolerance {
  /// The allowed error, as a share of the largest finite element that is expected, or of `floor` if
  /// that is larger.
  double relative = 0;
  double floor = 0;
};

/// Throws an Error that names the first difference in type, shape or value. NaN matches NaN.
void require_close(const Tensors& actual, const Tensors& expected, const Tolerance& tolerance);

/// Returns the `Tolerance::relative` by which two ways of computing in this type may differ.
double rounding_of(DType dtype);

bool all_finite(const Tensors& tensors);

/// Converts each tensor to the dtype of its counterpart in `prototypes`.
Tensors converted_like(const Tensors& tensors, const Tensors& prototypes);

/// The index of the element at a row-major offset.
Ints position_of(std::int64_t offset, Ints shape);

}  // namespace tenon::detail::kit
