#pragma once

/// Keeps the results of f16 and bf16 arithmetic in f32 until something can tell their type:
///
///     p: f16 = MatMul(x, w)               p: f32 = MatMul(f32(x), f32(w))
///     y: f16 = Mul(p, alpha)      =>      y: f16 = f16(Mul(p, f32(alpha)))
///
/// The conversions are implicit casts (see `is_implicit_cast`). A later run looks through them, so
/// the pass can be repeated as compositions are expanded and subgraphs inlined.

#include "ops/elementwise/half_note.hpp"
#include "pass/fold.hpp"

namespace tenon::detail {

/// A composition may be widened before it can be expanded. Its parts that give its outputs, stay
/// whole or only move elements then get its annotation.
void inherit_half_note(Node& part, const Node& whole, bool gives_output);
/// The graph, with the attribute `half_note` if `wanted`.
Graph noting_halves(Graph graph, bool wanted);

/// Expands the compositions that `keeps` does not pick, and then does the above. A graph without
/// half types is returned as it is.
Graph expand_and_widen(Graph graph, Keeps keeps = nullptr);

/// The same for a graph that has just been folded, and so has nothing more to expand.
Graph widen_folded(Graph graph);

/// True for an operator that gives even storage types. Either it only moves elements, as Gather
/// does, or it depends on their representation, as BitCast does.
bool does_no_arithmetic(const Node& node);
/// Whether the input shares its type with the output, as Gather's table does and its indices do
/// not.
bool is_moved(const Node& node, int input);

/// Whether `node` converts a large half constant to f32. Folding leaves that to each run, since the
/// result would double the memory of a model's weights.
bool widens_weights(const Graph& graph, const Node& node);

}  // namespace tenon::detail
