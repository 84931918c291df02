#pragma once

#include <tenon/pass/passes.hpp>
#include <tenon/runtime/backend.hpp>
#include <tenon/runtime/program.hpp>

namespace tenon {
namespace passes {

struct Fold {
  using needs = Analyses<Inferred>;
  Graph operator()(const Graph& graph) const;
};

struct Optimise {
  using provides = Analyses<Inferred>;
  Graph operator()(Graph graph) const;
};

struct Lower {
  using needs = Analyses<MemoryPlan>;
  std::vector<Backend> devices;
  Program operator()(const Graph& graph) const;
};

}  // namespace passes

/// Computes what depends on constants and shapes alone, inferring as it goes. It also resolves
/// deferred attributes, takes branches whose condition is known, and replaces compositions by their
/// parts.
inline constexpr passes::Fold fold{};

/// All the stock passes up to `fuse`, in a good order.
inline constexpr passes::Optimise optimise{};

/// The last stage of a pipeline: it dispatches each node to the back end's kernels.
inline passes::Lower lower(Backend backend) { return {{std::move(backend)}}; }
/// With a back end for each device that nodes are placed on.
inline passes::Lower lower(std::vector<Backend> devices) { return {std::move(devices)}; }

/// The stock passes that take no arguments. Add your own to the table for `run_passes`.
std::vector<NamedPass> stock_passes();
inline Graph run_passes(Graph graph, const std::vector<std::string>& names) {
  return run_passes(std::move(graph), names, stock_passes());
}

struct CompileOptions {
  Backend backend = cpu();
  /// If false, constants are folded and each other node runs as it was written.
  bool optimise = true;
  /// If false, the other optimisations leave each tensor in the layout it was written in.
  bool optimise_layout = true;
};

/// `optimise | plan_memory | lower(backend)`, with the back end's own fusions too. The shapes of
/// the inputs must be known; `Model` takes graphs where they vary.
Program compile(Graph graph, const CompileOptions& options = {});

}  // namespace tenon
