#pragma once

/// All the families of built-in operators. `docs/reference.md` describes each operator.
///
/// A header defines a family's descriptors, and a registry of them such as `ops::activation`. A
/// program that names only some families links only those.

#include <tenon/ops/activation.hpp>
#include <tenon/ops/attention.hpp>
#include <tenon/ops/classical/models.hpp>
#include <tenon/ops/complex.hpp>
#include <tenon/ops/control.hpp>
#include <tenon/ops/convolution.hpp>
#include <tenon/ops/cumulative.hpp>
#include <tenon/ops/indexing.hpp>
#include <tenon/ops/linear.hpp>
#include <tenon/ops/loss.hpp>
#include <tenon/ops/media/images.hpp>
#include <tenon/ops/movement.hpp>
#include <tenon/ops/normalisation.hpp>
#include <tenon/ops/numerics/fourier.hpp>
#include <tenon/ops/numerics/linalg.hpp>
#include <tenon/ops/numerics/special.hpp>
#include <tenon/ops/operators.hpp>
#include <tenon/ops/pooling.hpp>
#include <tenon/ops/quantisation.hpp>
#include <tenon/ops/random.hpp>
#include <tenon/ops/rearrangement.hpp>
#include <tenon/ops/recurrent.hpp>
#include <tenon/ops/reduction.hpp>
#include <tenon/ops/resize.hpp>
#include <tenon/ops/sampling.hpp>
#include <tenon/ops/selection.hpp>
#include <tenon/ops/sequences/linear_attention.hpp>
#include <tenon/ops/shaping.hpp>
#include <tenon/ops/signal.hpp>
#include <tenon/ops/streaming.hpp>
#include <tenon/ops/structural.hpp>
#include <tenon/ops/training.hpp>

namespace tenon {

/// A registry of every operator that comes with Tenon.
inline constexpr auto builtins = detail::joined(
    ops::structural, ops::control, ops::loops, ops::selection, ops::arithmetic, ops::quantisation,
    ops::logic, ops::activation, ops::shaping, ops::movement, ops::reduction, ops::normalisation,
    ops::linear, ops::convolution, ops::pooling, ops::resizing, ops::recurrence, ops::complex,
    ops::loss, ops::training, ops::indexing, ops::rearrangement, ops::cumulative, ops::sampling,
    ops::signals, ops::randomness, ops::images, ops::attention, ops::flex_attention, ops::streaming,
    ops::fourier, ops::linalg, ops::special, ops::classical, ops::linear_attention);

}  // namespace tenon
