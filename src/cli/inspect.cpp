#include <fmt/core.h>

#include "cli/setup.hpp"
#include "op/attributes.hpp"
#include "runtime/interface.hpp"
#include "runtime/stages.hpp"

namespace tenon::cli {
namespace {

void print_types(std::string_view heading, const std::vector<NamedType>& types) {
  fmt::print("{}\n", heading);
  for (const auto& [name, type] : types) {
    fmt::print("  {} {}\n", detail::in_quotes(name), to_string(type));
  }
}

void print_memory_plan(Graph unplanned) {
  unplanned = infer(std::move(unplanned));
  if (const int unknown = unplanned.analysis<Inferred>().unknown; unknown > 0) {
    fmt::print("No memory plan: {} shapes are not known. Give --shape, and run fold.\n", unknown);
    return;
  }
  const Graph graph = plan_memory(std::move(unplanned));
  const auto& plan = graph.analysis<MemoryPlan>();
  fmt::print("Memory plan: an arena of {} bytes, of which at most {} are live\n", plan.arena_bytes,
             plan.live_bytes);
  fmt::print("  {:>12} {:>12}  tensor\n", "offset", "bytes");
  for (const NodeId id : graph.order()) {
    for (int i = 0; i < std::ssize(graph[id].outputs); ++i) {
      const Placement place = plan.placements[graph.entry_index({id, i})];
      if (place.space != Placement::Space::arena) continue;
      fmt::print("  {:>12} {:>12}  {}\n", place.where, graph.type({id, i}).byte_size(),
                 to_string(graph[id]));
    }
  }
}

}  // namespace

int inspect(const Arguments& arguments) {
  Graph graph = infer(load_model(arguments));
  graph = arguments.passes.empty() ? detail::prepare(std::move(graph), compile_options(arguments))
                                   : run_passes(std::move(graph), arguments.passes);
  if (arguments.dot) {
    fmt::print("{}", to_dot(graph));
    return 0;
  }
  print_types("Inputs", detail::input_types(graph));
  print_types("Outputs", detail::output_types(graph));
  fmt::print("\n{}\n", to_string(graph));
  print_memory_plan(std::move(graph));
  return 0;
}

}  // namespace tenon::cli
