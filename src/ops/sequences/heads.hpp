#pragma once

/// What the operators on sequences share: splitting sequences into heads, and masking.

#include <tenon/ops/linear.hpp>

namespace tenon::detail {

inline constexpr Ints heads_and_steps_swapped{0, 2, 1, 3};

/// The score of a key that a query does not see.
inline constexpr double unseen = -std::numeric_limits<double>::infinity();

/// `x` as [batch, heads, steps, size]. If it has four axes, it is in that form already.
AnyValue split_heads(const AnyValue& x, std::int64_t heads);
/// The shape that it gives.
Shape by_heads(const Shape& x, std::int64_t heads);

/// The reverse of `split_heads`, if `like` has three axes.
AnyValue join_heads(const AnyValue& x, const AnyValue& like);

/// `x` with this many heads. Those that share one of the keys are stacked as more rows.
AnyValue stacked_heads(const AnyValue& x, const Dim& groups);

/// The product of each head of `a` with the head of `b` that it shares, which is not repeated.
AnyValue grouped_product(const ops::MatMul& op, const AnyValue& a, const AnyValue& b);

/// The numerators and the denominator of a Softmax that gives zeros where every key is hidden.
std::pair<AnyValue, AnyValue> softmax_fraction(const AnyValue& scores);

/// The steps of `past`, which may be left out, followed by those of `x`.
AnyValue appended(const AnyValue& past, const AnyValue& x);

/// A number for each sequence, or one for all, in a shape that broadcasts over the other axes.
AnyValue per_sequence(const AnyValue& numbers);

/// The position of each step of `x`, as [steps, 1].
AnyValue step_positions(const AnyValue& x);

/// `x`, with `number` wherever `condition` holds. Unlike a product with 0, this discards NaN, in
/// the gradient too.
AnyValue masked_fill(const AnyValue& x, const AnyValue& condition, double number);

/// `x`, with 0 in place of NaN and infinities wherever `is_padding` holds. This is for padding that
/// ONNX Runtime computes with: finite values must stay, but unset memory must not spread NaN.
AnyValue with_finite_padding(const AnyValue& x, const AnyValue& is_padding);

/// The shape of the first output of Attention.
Shape attended_shape(const Ports& ports, std::int64_t heads, std::int64_t key_heads);

void require_shared_heads(const Dim& heads, const Dim& key_heads);

/// The shape rule of an operator whose first six inputs and four outputs are those of Attention.
/// `appends` says whether the new keys make the past longer.
void infer_attention(Inference& types, std::int64_t heads, std::int64_t key_heads, bool appends);

}  // namespace tenon::detail
