#pragma once

#include <tenon/ops/quantisation.hpp>

namespace tenon::detail {

/// The type in which Quantise divides x by the scale: f32 if that holds both, and otherwise f64.
inline DType quotient_type(const ops::Quantise& op, DType x, DType scale) {
  if (op.round_quotient && is_float(scale)) return scale;
  const bool fits = compute_type(x) == DType::f32 && compute_type(scale) == DType::f32;
  return fits ? DType::f32 : DType::f64;
}

}  // namespace tenon::detail
