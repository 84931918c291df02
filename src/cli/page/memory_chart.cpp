#include <map>

#include <fmt/core.h>

#include <tenon/pass/memory_plan.hpp>

#include "cli/page/page.hpp"
#include "io/drawing.hpp"

namespace tenon::cli {
namespace {

/// In steps of the run.
struct Life {
  int first;
  int last;
};

}  // namespace

std::string memory_chart(const Graph& graph) {
  const auto& plan = graph.analysis<MemoryPlan>();
  std::map<Entry, Life> lives;
  int steps = 0;
  for (const NodeId id : graph.order()) {
    if (graph[id].is_leaf()) continue;
    for (const Entry input : graph[id].inputs) {
      if (lives.contains(input)) lives[input].last = steps;
    }
    for (int i = 0; i < std::ssize(graph[id].outputs); ++i) {
      if (plan.placements[graph.entry_index({id, i})].space == Placement::Space::arena)
        lives[{id, i}] = {steps, steps};
    }
    ++steps;
  }

  const auto percent = [](std::int64_t part, std::int64_t whole) {
    return 100.0 * static_cast<double>(part) /
           static_cast<double>(std::max<std::int64_t>(whole, 1));
  };
  std::string svg = R"(<svg class="arena" role="img" aria-label="The arena during a run">)";
  for (const auto& [entry, life] : lives) {
    const std::int64_t offset = plan.placements[graph.entry_index(entry)].where;
    const std::int64_t bytes = graph.type(entry).byte_size();
    svg += fmt::format(R"(<rect x="{:.3f}%" y="{:.3f}%" width="{:.3f}%" height="{:.3f}%">)"
                       "<title>{}: {} bytes at {}</title></rect>\n",
                       percent(life.first, steps), 100 - percent(offset + bytes, plan.arena_bytes),
                       percent(life.last + 1 - life.first, steps), percent(bytes, plan.arena_bytes),
                       detail::markup_text(to_string(graph[entry.node])), bytes, offset);
  }
  return svg + "</svg>";
}

}  // namespace tenon::cli
