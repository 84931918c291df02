#pragma once

/// A motif is one step in building a random graph. It throws if it does not suit the values at
/// hand.

#include "draft.hpp"

namespace tenon::test {

using Motif = void (*)(Draft&);

/// One of the computations in which a fast method is likeliest to lose accuracy.
void delicate_motif(Draft& d);

/// Attention itself, with any of its options.
void whole_attention(Draft& d);
/// Rotary embedding as the Transformers library spells it, or something that only looks like it.
void spelled_rotation(Draft& d);

/// Layer or RMS normalisation of `x`, spelled out in primitives.
void add_normalisation(Draft& d, AnyValue x);

}  // namespace tenon::test
