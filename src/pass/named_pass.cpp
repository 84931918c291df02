/// Runs passes that are chosen by name, as in `tenon inspect --passes infer,fold`. Like a pipeline
/// that is written with `|`, it first checks that each pass will have the analyses that it needs.

#include <algorithm>
#include <ranges>

#include <tenon/pass/named_pass.hpp>

#include "op/attributes.hpp"

namespace tenon {

Graph run_passes(Graph graph, const std::vector<std::string>& names,
                 const std::vector<NamedPass>& table) {
  using Analysis = NamedPass::Analysis;
  const auto gives = [](const NamedPass& pass, const Analysis& analysis) {
    return std::ranges::count(pass.provides_, analysis.tag, &Analysis::tag) > 0;
  };
  std::vector<const NamedPass*> chosen;
  // An analysis is valid if an earlier pass provides it, and no pass since then invalidates it.
  const auto is_valid = [&](const Analysis& analysis) {
    for (const NamedPass* earlier : std::views::reverse(chosen)) {
      if (gives(*earlier, analysis)) return true;
      if (!analysis.lasting && !earlier->reads_only_) return false;
    }
    return (graph.*analysis.is_attached)();
  };

  for (const std::string& name : names) {
    const auto pass = std::ranges::find(table, name, &NamedPass::name);
    if (pass == table.end()) {
      fail("there is no pass ", detail::in_quotes(name), "; there are ",
           detail::join(table, ", ", std::mem_fn(&NamedPass::name)));
    }
    for (const Analysis& needed : pass->needs_) {
      if (is_valid(needed)) continue;
      const auto provider =
          std::ranges::find_if(table, [&](const NamedPass& other) { return gives(other, needed); });
      fail("pass ", name, " needs ",
           provider != table.end() ? provider->name() : "a pass that is not in the table",
           " to run before it");
    }
    chosen.push_back(&*pass);
  }
  for (const NamedPass* pass : chosen) graph = pass->run_(std::move(graph));
  return graph;
}

}  // namespace tenon
