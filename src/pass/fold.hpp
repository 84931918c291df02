#pragma once

#include <tenon/pass/passes.hpp>

namespace tenon::detail {

/// Runs a graph that has no inputs, and returns its outputs.
using Evaluator = std::function<std::vector<Tensor>(Graph)>;

/// Picks the composite operators that are not to be expanded.
using Keeps = bool (*)(const Op&, const Ports&);

/// ONNX has no loop programs, so it gets the plain operators of those that have any.
enum class LoopPrograms : std::uint8_t { keep, expand };

/// Whether nodes that give another form of compact weights, such as their Dequantise, are computed.
/// A graph that is to be saved keeps those nodes, or else its file would grow.
enum class CompactWeights : std::uint8_t { fold, keep };
/// A tensor with fewer elements is folded either way.
inline constexpr std::int64_t least_compact_size = 1024;

/// The `fold` pass, for a graph whose types are inferred. With a null evaluator it runs no kernel,
/// but does the rest.
Graph fold_with(const Evaluator& evaluate, Graph graph, Keeps keeps = nullptr,
                LoopPrograms loop_programs = LoopPrograms::keep,
                CompactWeights compact_weights = CompactWeights::fold);

}  // namespace tenon::detail
