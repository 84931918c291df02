#pragma once

/// What rules and compositions use beside the public functions of `graph/functions.hpp`.

#include <tenon/ops/structural.hpp>

namespace tenon::detail {

using tenon::cast;
using tenon::formula;
using tenon::reshape;

inline bool is_half(const TensorType& type) {
  return type.dtype == DType::f16 || type.dtype == DType::bf16;
}

/// A conversion between f32 and a half type that the library chose, where a Cast is one that the
/// user asked for. It is the Formula `y = x0`, and `widen_halves` is free to skip its rounding.
Op implicit_cast(DType to);
bool is_implicit_cast(const Graph& graph, const Node& node);

/// A Reshape, or a `View` if the shape is open.
AnyValue add_view(const AnyValue& x, const Shape& shape);

// Each of these returns x itself if there is nothing to do.

AnyValue transpose(const AnyValue& x, const Ints& order);
AnyValue expand_to(const AnyValue& x, const Shape& shape);

/// `x` as the type that it is computed in. Importers and gradient rules use it for steps that would
/// overflow in a half type, since their nodes are saved and exported as they are. A composition
/// needs none: its parts are widened as it is expanded.
inline AnyValue widened(const AnyValue& x) { return cast(x, compute_type(x.dtype())); }

inline Traced is_nan(const Traced& x) { return !(x <= HUGE_VAL); }

/// A constant that takes no memory until it runs.
AnyValue full(Graph& graph, const TensorType& type, double value);

/// 0, `step`, 2 `step` and so on, as i64, within the limit on tables.
Tensor counting(const Limits& limits, const Ints& shape, std::int64_t step = 1);
AnyValue counting(Graph& graph, const Shape& shape, const Size& step = 1);

/// x with one axis moved to another place.
AnyValue move_axis(const AnyValue& x, std::int64_t from, std::int64_t to);

}  // namespace tenon::detail
