#pragma once

/// Forward-mode differentiation, batching, and the derivatives that follow from the two:
///
///     AnyValue dy = jvp({y}, {x}, {dx})[0];
///     AnyValue curvature = hvp(loss, {w}, {v})[0];
///     AnyValue each = vmap([&](auto x) { return gradients({loss_of(x)}, {w})[0]; }, xs);
///
/// Like `gradients`, they add ordinary nodes, so any of them can be applied to another's result.

#include <tenon/graph/repeat.hpp>
#include <tenon/train/gradient.hpp>

namespace tenon {

/// The Jacobian-vector product: how each of `ys` changes as the `xs` move along the `tangents`.
/// A tangent has the type and shape of its x, and a result those of its y.
std::vector<AnyValue> jvp(const std::vector<AnyValue>& ys, const std::vector<AnyValue>& xs,
                          const std::vector<AnyValue>& tangents);

/// The Hessian of the sum of y, times the `vectors`. It has a part for each x.
std::vector<AnyValue> hvp(const AnyValue& y, const std::vector<AnyValue>& xs,
                          const std::vector<AnyValue>& vectors);

/// Forward mode makes a pass for each element of x, and reverse mode for each element of y.
enum class JacobianMode : std::uint8_t { fewest_passes, forward, reverse };

/// Returns the derivative of each element of y with respect to each of x. It has the axes of y and
/// then those of x. Both must be real, and have known shapes.
AnyValue jacobian(const AnyValue& y, const AnyValue& x,
                  JacobianMode mode = JacobianMode::fewest_passes);

/// Returns the second derivatives of the sum of y. It has the axes of x twice.
AnyValue hessian(const AnyValue& y, const AnyValue& x);

namespace detail {
using BatchFunction = std::function<std::vector<AnyValue>(const std::vector<AnyValue>& slices)>;
std::vector<AnyValue> add_vmap(const BatchFunction& function, const std::vector<AnyValue>& batches);
}  // namespace detail

/// The form of `vmap` whose function takes and returns vectors of values.
template <class Function>
std::vector<AnyValue> vmap(const Function& function, const std::vector<AnyValue>& batches) {
  return detail::add_vmap(function, batches);
}

/// Applies `function` to each position of the first axis of the `batches`, and stacks what it
/// returns: a value or a tuple of them. It is called once, and may use any value of the graph.
template <class Function, detail::GraphValue... Batches>
auto vmap(const Function& function, const Batches&... batches) {
  constexpr bool is_suitable = requires {
    { function(batches...) } -> detail::ValueOrTuple;
  };
  static_assert(is_suitable,
                "the lambda of vmap() takes one argument for each value, and returns a value or a "
                "std::tuple of values");
  if constexpr (is_suitable) {
    const auto erased = [&](const std::vector<AnyValue>& slices) {
      return detail::as_vector(
          std::apply(function, detail::from_vector<std::tuple<Batches...>>(slices)));
    };
    return detail::from_vector<decltype(function(batches...))>(
        detail::add_vmap(erased, {batches...}));
  } else {
    return detail::InvalidValue{};
  }
}

namespace passes {

struct Vmap {
  /// The names of the inputs that get the new axis. Empty means all.
  std::vector<std::string> inputs{};
  Dim size = "batch";
  Graph operator()(const Graph& graph) const;
};

}  // namespace passes

/// Maps a graph over a new first axis, which all its outputs get too.
inline passes::Vmap vmap(passes::Vmap request = {}) { return request; }

}  // namespace tenon
