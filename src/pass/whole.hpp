#pragma once

/// Softmax, LayerNorm, RotaryEmbedding and Attention are compositions, but a back end may have one
/// kernel for each, which is a *named call*. For such a back end, folding leaves them whole.

#include <tenon/ops/attention.hpp>

#include "pass/fold.hpp"

namespace tenon::detail {

/// The kernel of LayerNorm adds a row's squares one after another.
inline constexpr std::int64_t longest_normalised_row = 16384;

inline bool is_last_axis(const Shape& shape, std::int64_t axis) {
  return shape.rank() > 0 && (axis == -1 || axis == shape.rank() - 1);
}

/// Whether it is one of those operators.
bool may_have_named_call(const Op& op);
/// Whether there is a named call for this operator on these types, as far as they are known.
bool has_named_call(const Op& op, const Ports& ports);
/// The same, once half types have been widened.
bool stays_whole(const Op& op, const Ports& ports);

/// Folds a graph, and keeps what `keeps` picks. Afterwards nothing reads an Attention's outputs but
/// the first: its keys and values come from its inputs, and one whose scores are read is expanded.
Graph fold_around_whole(const Evaluator& evaluate, Graph graph, Keeps keeps);

/// Expands the compositions that have no named call, and puts a `PlannedAttention` for each
/// Attention that is left. It does not enter subgraphs unless it has to fold.
Graph with_named_calls_only(Graph graph);

/// Attention with its first output alone. The others are large, so memory is planned for this.
struct PlannedAttention : ops::Attention {
  static constexpr auto sig =
      signature({.name = "Attention",
                 .types = {"M: {bool, f32}"},
                 .inputs = {"query: f32", "key: f32", "value: f32", "mask?: M", "past_keys?: f32",
                            "past_values?: f32", "lengths?: i64", "starts?: i64"},
                 .outputs = {"y: f32"}});

  void infer(Inference& types) const;
  AnyValue compose(AnyValue query, AnyValue key, AnyValue value, AnyValue mask, AnyValue past_keys,
                   AnyValue past_values, AnyValue lengths, AnyValue starts) const;
};

}  // namespace tenon::detail
