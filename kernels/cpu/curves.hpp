#pragma once

#include <map>

#include "cpu/block_loop.hpp"
#include "engine/formula.hpp"

namespace tenon::detail::kernels {

/// Finds the values of an f32 formula that are a curve of an earlier value, however their products
/// and sums are arranged. Each becomes an instruction whose only argument is that earlier value.
[[gnu::cold]] std::map<int, Curve> recognise_curves(Formula& formula);

}  // namespace tenon::detail::kernels
