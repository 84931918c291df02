#pragma once

#include <tenon/core/tensor.hpp>

namespace tenon::cli {

/// The tensor with elements of another type. A floating-point number may be rounded to another
/// floating-point type, as long as it stays finite. Any other change of a value throws, naming it.
Tensor checked_cast(const Tensor& tensor, DType dtype);

}  // namespace tenon::cli
