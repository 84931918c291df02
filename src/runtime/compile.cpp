#include <algorithm>

#include "op/attributes.hpp"
#include "runtime/stages.hpp"

namespace tenon {
namespace {

passes::FoldWith fold_on(const Backend& backend) {
  return fold_with([backend](Graph graph) {
    return Context(lower(backend)(plan_memory(std::move(graph)))).run({});
  });
}

struct NamedPass {
  std::string_view name;
  Graph (*run)(Graph);
};

template <const auto& Stock>
constexpr NamedPass named(std::string_view name) {
  return {name, [](Graph graph) { return Stock(std::move(graph)); }};
}

constexpr NamedPass named_passes[] = {named<infer>("infer"),
                                      named<prune>("prune"),
                                      named<fold>("fold"),
                                      named<simplify>("simplify"),
                                      named<merge_duplicates>("merge_duplicates"),
                                      named<optimise_layout>("optimise_layout"),
                                      named<fuse>("fuse"),
                                      named<optimise>("optimise"),
                                      named<plan_memory>("plan_memory")};

}  // namespace

Graph detail::prepare_weights(Graph graph, const CompileOptions& options) {
  const auto folding = fold_on(options.backend);
  const auto needed = prune | infer | folding;
  if (!options.optimise) return needed(std::move(graph));
  // Each fold computes the weights that the pass before it has derived from the old ones.
  return (needed | merge_duplicates | simplify | optimise_layout | folding)(std::move(graph));
}

Graph detail::prepare(Graph graph, const CompileOptions& options) {
  graph = prepare_weights(std::move(graph), options);
  return options.optimise ? fuse(simplify(std::move(graph))) : graph;
}

Graph passes::Fold::operator()(const Graph& graph) const {
  return fold_on(cpu({.threads = 1}))(graph);
}

Graph passes::Optimise::operator()(Graph graph) const {
  return infer(detail::prepare(std::move(graph), {cpu({.threads = 1})}));
}

std::vector<std::string_view> pass_names() {
  std::vector<std::string_view> names;
  for (const NamedPass& pass : named_passes) names.push_back(pass.name);
  return names;
}

Graph run_passes(Graph graph, const std::vector<std::string>& names) {
  std::vector<const NamedPass*> chosen;
  for (const std::string& name : names) {
    chosen.push_back(std::ranges::find(named_passes, name, &NamedPass::name));
    if (chosen.back() != std::end(named_passes)) continue;
    fail("there is no pass ", detail::in_quotes(name), "; there are ",
         detail::join(pass_names(), ", "));
  }
  for (const NamedPass* pass : chosen) graph = pass->run(std::move(graph));
  return graph;
}

Program compile(Graph graph, const CompileOptions& options) {
  return lower(options.backend)(plan_memory(detail::prepare(std::move(graph), options)));
}

}  // namespace tenon
