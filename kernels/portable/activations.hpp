#pragma once

#include "core/recycler.hpp"
#include "engine/formula.hpp"
#include "portable/block_loop.hpp"

namespace tenon::detail::kernels {

/// Finds the values of an f32 formula that are an activation of an earlier value, however their
/// products and sums are arranged. Each becomes an instruction whose only argument is that earlier
/// value. It also gives leaky rectifiers a cheaper form.
[[gnu::cold]] RecycledMap<int, Activation> recognise_activations(Formula& formula);

}  // namespace tenon::detail::kernels
