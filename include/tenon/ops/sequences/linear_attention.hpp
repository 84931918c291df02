#pragma once

/// Attention whose state has a fixed size, as in Gated DeltaNet and gated linear attention.

#include <tenon/graph/graph.hpp>

namespace tenon {
namespace ops {

struct LinearAttention {
  static constexpr auto sig = signature(
      {.name = "LinearAttention",
       .types = {"T: {f32, f64}"},
       .inputs = {"query: T[batch, steps, heads, queries, size]",
                  "key: T[batch, steps, heads, size]", "value: T[batch, steps, heads, width]",
                  "past?: T[batch, heads, size, width] // The first state, by default 0.",
                  "decay?: T[batch, steps, heads, rows] // For each row of the state, or for all.",
                  "rate?: T[batch, steps, rates] // For each head, or for all."},
       .outputs = {"y: T[batch, steps, heads, queries, width]",
                   "state: T[batch, heads, size, width]",
                   "states...: T[batch, steps, heads, size, width]"},
       .doc = "Each step multiplies the state by the decay, adds key^T value to it, and gives "
              "query state. With a rate it follows the delta rule, and takes "
              "rate (value - key state) for the value."});
  bool stacks_states = false;
  static constexpr auto attrs = fields(field("stacks_states", &LinearAttention::stacks_states,
                                             {.doc = "It also gives the state after each step."}));

  int output_count() const { return stacks_states ? 3 : 2; }
  void infer(Inference& types) const;
  std::vector<AnyValue> compose(AnyValue query, AnyValue key, AnyValue value, AnyValue past,
                                AnyValue decay, AnyValue rate) const;
  /// It has no weights, but this is the hook by which a tuned CPU gets its kernel before folding
  /// expands the composition.
  static Graph with_narrow_weights(Graph graph);
};

inline constexpr auto linear_attention = operators<LinearAttention>;

}  // namespace ops

extern template detail::Records detail::records(decltype(ops::linear_attention)&);

}  // namespace tenon
