#pragma once

/// Builds and runs the one-node graphs that an operator is tested and timed in.

#include <tenon/graph/graph.hpp>
#include <tenon/runtime/compile.hpp>

#include "kit/compare.hpp"
#include "kit/typing.hpp"

namespace tenon::detail::kit {

/// An operator together with the tensors that it is applied to.
struct Invocation {
  /// Adds nodes between the operator and its input or output of this number.
  using Wrapper = std::function<AnyValue(AnyValue, int)>;

  Op op;
  Registry registry;
  Tensors inputs;

  /// Returns a graph with an input for each tensor. Its outputs are the node's, and then the
  /// variables that the node writes.
  Graph graph(const Wrapper& before = {}, const Wrapper& after = {}) const;
  /// Returns this invocation with the same values in other types.
  Invocation retyped(const Typing& typing) const;
};

/// Returns a text such as `(f32[2,3], i64[3])`, with any chosen types.
std::string to_string(const Invocation& invocation);

/// How real inputs are drawn: around 0, above 0.5, between 0.1 and 0.5, or as 0 and 1. Integers are
/// always 0 or 1, so that they can be indices.
enum class Distribution : std::uint8_t { normal, positive, fractions, bits };

Invocation make_invocation(const Op& op, const Registry& registry, const Typing& typing,
                           const Sample& sample, Distribution distribution);

inline Tensors run(const Graph& graph, const Tensors& inputs, const CompileOptions& options) {
  return Context(compile(graph, options)).run(inputs);
}

/// Returns the options of the reference run, which is unoptimised and uses the portable kernels.
inline CompileOptions reference_options() { return {cpu({1, Isa::portable}), false}; }

struct RedZoneRun {
  Tensors outputs;
  std::vector<bool> overran;
};

/// Makes a reference run into outputs that have wide red zones around them, all preset to
/// `filling`. A kernel that overruns then harms nothing, and is found out.
RedZoneRun run_with_red_zones(const Graph& graph, const Tensors& inputs, std::byte filling = {});

}  // namespace tenon::detail::kit
