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
  Backend backend;
  Program operator()(const Graph& graph) const;
};

}  // namespace passes

/// Constant folding on the CPU; see `fold_with`.
inline constexpr passes::Fold fold{};

/// All the stock passes up to `fuse`, in a good order.
inline constexpr passes::Optimise optimise{};

/// The last stage of a pipeline: it dispatches each node to the back end's kernels.
inline passes::Lower lower(Backend backend) { return {std::move(backend)}; }

/// The stock passes that take no arguments, as `run_passes` knows them.
std::vector<std::string_view> pass_names();
/// Looks all the names up before it runs any.
Graph run_passes(Graph graph, const std::vector<std::string>& names);

struct CompileOptions {
  Backend backend = cpu();
  /// If false, constants are folded and each other node runs as it was written.
  bool optimise = true;
};

/// `optimise | plan_memory | lower(backend)`. The shapes of the inputs must be known; `Model`
/// takes graphs where they vary.
Program compile(Graph graph, const CompileOptions& options = {});

}  // namespace tenon
