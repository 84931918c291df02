#pragma once

/// The inference that an operator gets from its declarations alone.

#include <tenon/op/op.hpp>

namespace tenon::detail {

/// From type variables.
void infer_dtypes(const Op& op, Inference& types);
/// From named dimensions.
void infer_declared_shapes(const Signature& sig, Inference& types);
/// From NumPy's rule, for a formula.
void infer_broadcast(Inference& types);
/// From the axis map: axes that are mapped onto each other have equal sizes.
void infer_mapped_axes(const Op& op, Inference& types);

}  // namespace tenon::detail
