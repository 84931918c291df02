#pragma once

/// The inference that an operator gets from its declarations alone, without an `infer` hook.

#include <tenon/op/op.hpp>

namespace tenon::detail {

/// Gives equal dtypes to the ports that share a type variable.
void infer_dtypes(const Op& op, Inference& types);
/// Gives equal sizes to the dimensions that share a name in the signature.
void infer_declared_shapes(const Signature& sig, Inference& types);
/// Gives a formula's output the broadcast of its inputs' shapes, and deduces the inputs' where it
/// can.
void infer_broadcast(Inference& types);
/// Gives equal sizes to the axes that the axis map maps onto each other.
void infer_mapped_axes(const Op& op, Inference& types);

}  // namespace tenon::detail
