#include <tenon/runtime/model.hpp>

#include "graph/open_sizes.hpp"
#include "graph/subgraphs.hpp"
#include "pass/nested.hpp"
#include "pass/tile_region.hpp"
#include "pass/whole.hpp"
#include "pass/widen_halves.hpp"
#include "runtime/chains.hpp"
#include "runtime/device_passes.hpp"
#include "runtime/plans.hpp"
#include "runtime/preparing/packed_weights.hpp"
#include "runtime/stages.hpp"

namespace tenon {
namespace {

// Each stage takes the back end's shortcuts, or null if its result must suit any back end.
using detail::CpuShortcuts;
using detail::Shortcuts;

const Shortcuts* shortcuts_of(const CompileOptions& options) {
  return options.optimise ? options.backend.engines().shortcuts() : nullptr;
}

const CpuShortcuts* cpu_shortcuts_of(const CompileOptions& options) {
  const Shortcuts* shortcuts = shortcuts_of(options);
  return shortcuts != nullptr ? shortcuts->for_cpu() : nullptr;
}

/// A very large softmax or norm is expanded, so that `tile` can see through it. It is raised again
/// afterwards.
bool stays_whole_for_tiling(const Op& op, const Ports& ports) {
  if (!detail::stays_whole(op, ports)) return false;
  const TensorType& y = ports.output_type(0);
  return !detail::works_on_rows(op) || !y.is_static() || y.byte_size() <= tile.above;
}

Graph raised(Graph graph) {
  const NodeId before = graph.size();
  graph = raise_operators(std::move(graph));
  // Raising leaves transposes that cancel, and slices of one table for each layer.
  return graph.size() == before ? std::move(graph) : simplify(merge_duplicates(std::move(graph)));
}

Graph fold_for(Graph graph, const CompileOptions& options, const Shortcuts* shortcuts,
               detail::Keeps keeps) {
  const detail::Evaluator evaluate = detail::evaluator_on(options.backend);
  if (shortcuts == nullptr) return detail::fold_with(evaluate, std::move(graph), keeps);
  return detail::fold_around_whole(evaluate, std::move(graph), keeps);
}

/// Runs each `with_narrow_weights` that the graph's operators have, once. They are reached in this
/// way so that a program links only those of its own operators.
Graph with_narrow_kernels(Graph graph) {
  graph = detail::transform_untyped_subgraphs(std::move(graph), with_narrow_kernels);
  std::vector<Graph (*)(Graph)> rewrites;
  for (NodeId id = 0; id < graph.size(); ++id) {
    const auto rewrite = graph[id].op.record().with_narrow_weights;
    if (rewrite != nullptr && std::ranges::count(rewrites, rewrite) == 0)
      rewrites.push_back(rewrite);
  }
  for (const auto rewrite : rewrites) graph = rewrite(std::move(graph));
  return graph;
}

Graph fold_and_widen(Graph graph, const CompileOptions& options, const Shortcuts* shortcuts,
                     const detail::KeptWhole& kept = {}) {
  const detail::Keeps keeps = shortcuts != nullptr ? detail::stays_whole : kept.keeps;
  graph = infer(prune(std::move(graph)));
  if (shortcuts != nullptr) {
    const detail::DevicePasses* device = options.backend.device_passes();
    const auto narrow = device != nullptr ? device->with_narrow_weights : with_narrow_kernels;
    graph = infer(prune(narrow(std::move(graph))));
  }
  graph = detail::noting_halves(std::move(graph),
                                options.optimise && options.backend.device_passes() != nullptr);
  // Widening comes first so that constants are computed in f32, and again afterwards for the
  // compositions and branches that only folding could open.
  graph = detail::expand_and_widen(std::move(graph), keeps);
  graph = fold_for(std::move(graph), options, shortcuts, keeps);
  if (kept.widen != nullptr) graph = kept.widen(std::move(graph));
  return detail::widen_folded(std::move(graph));
}

Graph derive_weights(Graph graph, const CompileOptions& options, const Shortcuts* shortcuts,
                     detail::Keeps keeps = nullptr) {
  if (!options.optimise) return graph;
  graph = simplify(merge_duplicates(std::move(graph)));
  if (shortcuts != nullptr) graph = raised(std::move(graph));
  // Widening again moves the new transposes of half weights ahead of their casts, where they fold.
  if (options.optimise_layout) graph = detail::widen_folded(optimise_layout(std::move(graph)));
  // This computes the weights that the passes have derived from the old ones.
  if (shortcuts == nullptr) return fold_for(std::move(graph), options, nullptr, keeps);
  graph = fold_for(std::move(graph), options, shortcuts, stays_whole_for_tiling);
  // On a GPU, a product that has been widened by now is to get its halves back.
  if (shortcuts->for_cpu() == nullptr) return graph;
  return prune(with_narrow_kernels(std::move(graph)));
}

/// The pass that forms loop programs is reached through their operator, so that a program which
/// names that nowhere links neither. It is null then.
decltype(detail::OpRecord::form) former_of_loops(const Graph& graph) {
  if (const std::optional<Op> op = graph.registry().find("LoopProgram", true))
    return op->record().form;
  for (NodeId id = 0; id < graph.size(); ++id) {
    if (const auto form = graph[id].op.record().form) return form;
    for (const auto& [name, nested] : detail::subgraphs(graph[id].op)) {
      if (const auto form = former_of_loops(*nested)) return form;
    }
  }
  return nullptr;
}

Graph rewrite_for_kernels(Graph graph, const CompileOptions& options,
                          const CpuShortcuts* shortcuts) {
  // Until now a GPU has kept whole all that a CPU does, since attention is raised from a Softmax.
  if (const detail::DevicePasses* device = options.backend.device_passes()) {
    graph = detail::widen_folded(
        fold_for(std::move(graph), options, shortcuts_of(options), device->stays_whole));
  }
  const std::int64_t part = options.backend.engines().tile_bytes();
  const passes::Tile in_parts{std::max(tile.above, part), part};
  graph = simplify(std::move(graph));
  if (const detail::DevicePasses* device = options.backend.device_passes()) {
    graph = device->form_loops(device->narrow_halves(std::move(graph)));
  } else if (const auto form = former_of_loops(graph); form != nullptr && shortcuts != nullptr) {
    graph = form(std::move(graph));
  }
  if (detail::needs_fixed_sizes_to_tile(graph, in_parts))
    throw NotKnown("tiling needs fixed sizes");
  graph = in_parts(std::move(graph));
  // A new layout may have brought the axis of a softmax or a norm to the end.
  if (shortcuts != nullptr) graph = raised(std::move(graph));
  if (const GraphAttributes& notes = graph.attributes(); notes.contains(detail::last_rewrite_key)) {
    graph = notes.get<Graph (*)(Graph)>(detail::last_rewrite_key)(std::move(graph));
  }
  return graph;
}

Graph optimise_kernels(Graph graph, const CompileOptions& options, const CpuShortcuts* shortcuts) {
  if (!options.optimise) return graph;
  graph = fuse(rewrite_for_kernels(std::move(graph), options, shortcuts));
  return shortcuts != nullptr ? detail::join_chains(std::move(graph), *shortcuts)
                              : std::move(graph);
}

}  // namespace

detail::Evaluator detail::evaluator_on(const Backend& backend) {
  // Constants live on the host, so a device would only copy them there and back.
  return [host = backend.engines().device() ? cpu() : backend](Graph graph) {
    return Context(lower(host)(plan_memory(std::move(graph)))).run({});
  };
}

Graph detail::folded(Graph graph, const CompileOptions& options) {
  return fold_and_widen(std::move(graph), options, shortcuts_of(options));
}

Graph detail::folded_forwards(Graph graph, const CompileOptions& options) {
  const Shortcuts* shortcuts = shortcuts_of(options);
  return widen_folded(
      fold_for(std::move(graph), options, shortcuts, shortcuts != nullptr ? stays_whole : nullptr));
}

Graph detail::optimise_weights(Graph graph, const CompileOptions& options) {
  return derive_weights(std::move(graph), options, shortcuts_of(options));
}

Graph detail::with_shared_weights(Graph graph, const CompileOptions& options) {
  graph = optimise_weights(std::move(graph), options);
  const CpuShortcuts* shortcuts = cpu_shortcuts_of(options);
  return shortcuts != nullptr ? with_packed_weights(std::move(graph), *shortcuts)
                              : std::move(graph);
}

Graph detail::before_fusion(Graph graph, const CompileOptions& options) {
  return rewrite_for_kernels(optimise_weights(std::move(graph), options), options,
                             cpu_shortcuts_of(options));
}

std::shared_ptr<detail::Plan> detail::plan_folded(Graph graph, const CompileOptions& options,
                                                  const Target& target, std::optional<int> device) {
  if (!size_table_of(graph) && !has_fixed_sizes(graph)) {
    // Some sizes depend on data.
    set_size_table(graph, std::make_shared<SizeTable>());
    graph = folded_forwards(std::move(graph), options);
  }
  graph = optimise_kernels(optimise_weights(std::move(graph), options), options,
                           cpu_shortcuts_of(options));
  return plan_of(plan_memory(std::move(graph)), target, device);
}

std::shared_ptr<detail::Plan> detail::plan_parts(Graph graph, const Target& target, int device) {
  const CompileOptions options{target.devices[device], target.optimise};
  return plan_folded(folded(std::move(graph), options), options, target, device);
}

Graph detail::prepare_weights(Graph graph, const CompileOptions& options, const KeptWhole& kept) {
  return derive_weights(fold_and_widen(std::move(graph), options, nullptr, kept), options, nullptr,
                        kept.keeps);
}

Graph detail::prepare(Graph graph, const CompileOptions& options) {
  return optimise_kernels(prepare_weights(std::move(graph), options), options, nullptr);
}

Graph passes::Fold::operator()(const Graph& graph) const {
  return detail::fold_with(detail::evaluator_on(cpu({.threads = 1})), graph);
}

Graph passes::Optimise::operator()(Graph graph) const {
  return infer(detail::prepare(std::move(graph), {cpu({.threads = 1})}));
}

Graph passes::OptimiseFor::operator()(Graph graph) const {
  const CompileOptions options{backend};
  graph = detail::optimise_weights(detail::folded(std::move(graph), options), options);
  return infer(optimise_kernels(std::move(graph), options, cpu_shortcuts_of(options)));
}

std::vector<NamedPass> stock_passes() {
  return {{"infer", "Spread types and shapes", infer},
          {"prune", "Drop dead nodes", prune},
          {"widen_halves", "Keep the results of f16 and bf16 arithmetic in f32", widen_halves},
          {"fold", "Compute constants and expand compositions", fold},
          {"simplify", "Apply the operators' rewrite rules", simplify},
          {"merge_duplicates", "Compute common subexpressions once", merge_duplicates},
          {"optimise_layout", "Go channels-last and cancel transposes", optimise_layout},
          {"tile", "Compute large values in parts", tile},
          {"fuse", "Join formulas and contractions", fuse},
          {"optimise", "All of the above", optimise},
          {"raise_operators", "Find spelled-out softmax, norms and attention", raise_operators},
          {"order_mutation", "State the order of writes as control edges", order_mutation},
          {"plan_memory", "Give each tensor a place", plan_memory}};
}

Program passes::Lower::operator()(const Graph& graph) const {
  const auto target = std::make_shared<const detail::Target>(devices, graph.registry());
  return Program(std::make_shared<detail::Plans>(detail::plan_of(graph, *target), target));
}

Program compile(Graph graph, const CompileOptions& options) {
  return detail::prepared_ahead(
      detail::compile_keeping(std::move(graph), options, Model::default_max_programs));
}

}  // namespace tenon
