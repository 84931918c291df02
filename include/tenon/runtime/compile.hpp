#pragma once

/// Turns a graph into a program:
///
///     Context context(compile(graph));
///     std::vector<Tensor> outputs = context.run(inputs);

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

struct OptimiseFor {
  using provides = Analyses<Inferred>;
  Backend backend;
  Graph operator()(Graph graph) const;
};

struct Lower {
  using needs = Analyses<MemoryPlan>;
  std::vector<Backend> devices;
  Program operator()(const Graph& graph) const;
};

}  // namespace passes

/// Constant folding, which computes what depends on constants and shapes alone, and infers types as
/// it goes. It also resolves deferred attributes, takes branches whose condition is known, and
/// replaces compositions by their parts.
inline constexpr passes::Fold fold{};

/// Runs the stock passes up to `fuse`, in a good order. The result suits any back end.
inline constexpr passes::Optimise optimise{};

/// Like `optimise`, but for one back end. The operators that it has kernels for, such as Attention,
/// are raised and stay whole.
inline passes::OptimiseFor optimise_for(Backend backend) { return {std::move(backend)}; }

/// The last stage of a pipeline: it dispatches each node to the back end's kernels.
inline passes::Lower lower(Backend backend) { return {{std::move(backend)}}; }
/// Lowers a graph whose nodes are placed on several devices, with a back end for each.
inline passes::Lower lower(std::vector<Backend> devices) { return {std::move(devices)}; }

/// Returns the stock passes that take no arguments. Add your own to the table for `run_passes`.
std::vector<NamedPass> stock_passes();
inline Graph run_passes(Graph graph, const std::vector<std::string>& names) {
  return run_passes(std::move(graph), names, stock_passes());
}

struct CompileOptions {
  Backend backend = cpu();
  /// If false, constants are folded, half types widened, and each other node runs as it was
  /// written.
  bool optimise = true;
  /// If false, the other optimisations leave each tensor in the layout it was written in.
  bool optimise_layout = true;
  /// Upper bounds on named dimensions of the inputs. A run beyond one is refused. If all open sizes
  /// have one, a new context sets aside all that runs within them need.
  std::map<std::string, std::int64_t> bounds{};
};

/// Runs `optimise_for(backend) | plan_memory | lower(backend)`. The inputs may have open sizes.
Program compile(Graph graph, const CompileOptions& options = {});

}  // namespace tenon
