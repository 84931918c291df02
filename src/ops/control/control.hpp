#pragma once

/// What passes and the runtime ask about branches and loops.

#include <functional>

#include <tenon/ops/control.hpp>

namespace tenon::detail {

/// A Loop's inputs before its arguments, and its body's inputs and outputs before theirs.
inline constexpr int loop_controls = 2;
inline constexpr int body_controls = 1;

/// What holds of both.
TensorType common_type(const TensorType& a, const TensorType& b);

/// Whether the body of a Fused node has several contractions or poolings. `fuse` makes no such
/// body.
bool is_chain(const Graph& body);

/// The type of each node in the body of a Fused node, for these inputs.
RecycledVector<TensorType> part_types(const Graph& body, const Ports& ports);
RecycledVector<TensorType> part_types(const Graph& body, const Lowering& node);

/// The body, with types that hold in every iteration. `improve` may find more than inference does.
Subgraph specialise_body(const ops::Loop& loop, const Ports& ports,
                         const std::function<Graph(const Graph&)>& improve = nullptr);

/// Throws if the loop has joined results, which `what` cannot deal with.
inline void refuse_joined(const ops::Loop& loop, std::string_view what) {
  if (loop.joined == 0) return;
  throw Unsupported(
      concat(what, " of a loop that collects tensors of varying shapes is not supported"));
}

/// Whether a body's condition is plainly true.
bool never_breaks(const Graph& body);

/// How often a body runs, if that can be told. Either tensor may be missing.
std::optional<std::int64_t> trip_count(const Graph& body, const Tensor& condition,
                                       const Tensor& limit);

/// The stack of no values of this type. Sizes that only an iteration could tell are 0.
Tensor empty_stack(const TensorType& slice);

/// A graph with the inputs and outputs of the node, and a copy of the body for each iteration.
Graph unrolled(const ops::Loop& loop, std::int64_t trips, const Ports& ports);

/// Adds one iteration to the graph of `step`, and returns the next carried values and then any to
/// be stacked.
using Iteration =
    std::function<std::vector<AnyValue>(const AnyValue& step, const std::vector<AnyValue>& carried,
                                        const std::vector<AnyValue>& given)>;

/// Adds a Loop of exactly `trips` iterations, and returns its results. Each iteration gets `given`
/// as it is, with any empty values. A body is bound again only when its arguments' sizes change, so
/// it must use no open size that none of them has.
std::vector<AnyValue> add_counted_loop(Graph& graph, const Size& trips,
                                       const std::vector<AnyValue>& carried,
                                       const std::vector<AnyValue>& given, const Iteration& iterate,
                                       bool keeps_shapes = true);

/// The index with which an iteration reads a sequence from its end.
AnyValue from_end(const AnyValue& step);
/// Whether `index` is that.
bool is_from_end(const Graph& body, Entry index);

/// A stack with its first axis in the opposite order.
AnyValue reversed_stack(const AnyValue& stack);

/// Its name, or those of its parts if it is fused, as in `Conv+Relu`.
std::string operators_of(const Op& op);

}  // namespace tenon::detail
