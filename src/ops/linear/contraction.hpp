#pragma once

/// Sums of products over labelled axes, which is what MatMul and Einsum both are.

#include <tenon/graph/backward.hpp>

#include "op/lowering.hpp"

namespace tenon::detail {

/// A label for each axis. Axes with one label have one size, or size 1. The labels that the output
/// lacks are summed over.
struct Subscripts {
  RecycledVector<Ints> inputs;
  Ints output;
};

void lower_contraction(const Subscripts& subscripts, Lowering& node);
std::vector<AnyValue> contraction_gradient(const Subscripts& subscripts, const Backward& node);

/// By input of an Einsum, the axes to insert so that every ellipsis stands for as many. They are
/// none if a rank is not known.
std::vector<Ints> missing_broadcast_axes(const std::string& equation, const Ports& ports);

}  // namespace tenon::detail
