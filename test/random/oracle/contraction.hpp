#pragma once

#include <tenon/op/axes.hpp>

#include "bounds.hpp"
#include "sum.hpp"

namespace tenon::test {

/// The numbers of a MatMul or an Einsum, whose axes have these labels.
Intervals contraction_of(const std::vector<const Bounds*>& inputs, const AxisMap& axes,
                         KeptSums& kept);

}  // namespace tenon::test
