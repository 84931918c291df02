#pragma once

/// Lets formulas use the compact types: the 8-bit floats, and the types of 4 or 2 bits. Kernels see
/// only bytes. So a load is followed by arithmetic that decodes the byte, and a store is preceded
/// by arithmetic that encodes one.

#include <tenon/op/traced.hpp>

namespace tenon::detail {

Traced decoded(DType dtype, const Traced& byte);
Traced encoded(DType dtype, const Traced& value);

/// Returns the least and the greatest finite value of an integer or compact type.
std::pair<double, double> range_of(DType dtype);

}  // namespace tenon::detail
