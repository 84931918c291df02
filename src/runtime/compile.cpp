#include "pass/widen_halves.hpp"
#include "runtime/shortcuts/passes.hpp"
#include "runtime/stages.hpp"

namespace tenon {
namespace {

Graph optimise_kernels(Graph graph, const CompileOptions& options,
                       const detail::Shortcuts* shortcuts = nullptr) {
  if (!options.optimise) return graph;
  const std::int64_t part = options.backend.engines().tile_bytes();
  const passes::Tile in_parts{std::max(tile.above, part), part};
  graph = in_parts(simplify(std::move(graph)));
  if (shortcuts == nullptr) return fuse(std::move(graph));
  graph = passes::Rewrite{detail::idioms()}(std::move(graph));
  return detail::join_chains(fuse(std::move(graph)), *shortcuts);
}

}  // namespace

detail::Evaluator detail::evaluator_on(const Backend& backend) {
  // Constants live on the host, so a device would only copy them there and back.
  return [host = backend.engines().device() ? cpu() : backend](Graph graph) {
    return Context(lower(host)(plan_memory(std::move(graph)))).run({});
  };
}

Graph detail::folded(Graph graph, const CompileOptions& options) {
  // Widening comes first so that constants are computed in f32, and again afterwards for the
  // compositions and branches that only folding could open.
  graph = widen_halves(infer(prune(std::move(graph))));
  return widen_folded(fold_with(evaluator_on(options.backend), std::move(graph)));
}

Graph detail::optimise_weights(Graph graph, const CompileOptions& options) {
  if (!options.optimise) return graph;
  graph = simplify(merge_duplicates(std::move(graph)));
  // Widening again moves the new transposes of half weights ahead of their casts, where they fold.
  if (options.optimise_layout) graph = widen_folded(optimise_layout(std::move(graph)));
  // This computes the weights that the passes have derived from the old ones.
  return fold_with(evaluator_on(options.backend), std::move(graph));
}

Program detail::compile_folded(Graph graph, const CompileOptions& options) {
  graph = optimise_kernels(optimise_weights(std::move(graph), options), options,
                           options.backend.engines().shortcuts());
  return lower(options.backend)(plan_memory(std::move(graph)));
}

Graph detail::prepare_weights(Graph graph, const CompileOptions& options) {
  return optimise_weights(folded(std::move(graph), options), options);
}

Graph detail::prepare(Graph graph, const CompileOptions& options) {
  return optimise_kernels(prepare_weights(std::move(graph), options), options);
}

Graph passes::Fold::operator()(const Graph& graph) const {
  return detail::fold_with(detail::evaluator_on(cpu({.threads = 1})), graph);
}

Graph passes::Optimise::operator()(Graph graph) const {
  return infer(detail::prepare(std::move(graph), {cpu({.threads = 1})}));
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
          {"order_mutation", "State the order of writes as control edges", order_mutation},
          {"plan_memory", "Give each tensor a place", plan_memory}};
}

Program compile(Graph graph, const CompileOptions& options) {
  return detail::compile_folded(detail::folded(std::move(graph), options), options);
}

}  // namespace tenon
