#include <fmt/core.h>

#include <tenon/graph/optional_inputs.hpp>
#include <tenon/io/datum.hpp>

#include "cli/page/page.hpp"
#include "cli/saved/plan.hpp"
#include "cli/setup.hpp"
#include "io/metadata.hpp"
#include "op/attributes.hpp"
#include "runtime/disagreement.hpp"
#include "runtime/interface.hpp"
#include "runtime/plans.hpp"
#include "runtime/stages.hpp"

namespace tenon::cli {
namespace {

void print_types(std::string_view heading, const std::vector<NamedType>& types) {
  fmt::print("{}\n", heading);
  for (const auto& [name, type] : datum_types(types)) {
    fmt::print("  {} {}\n", detail::in_quotes(name), to_string(type));
  }
}

void print_member(const char* name, const std::string& text) {
  fmt::print("  {} {}\n", name, detail::in_quotes(text));
}

void print_member(const char* name, std::int64_t number) { fmt::print("  {} {}\n", name, number); }

void print_member(const char* name, const Metadata::Properties& properties) {
  fmt::print("  {}\n", name);
  for (const auto& [key, value] : properties) {
    fmt::print("    {} {}\n", detail::in_quotes(key), detail::in_quotes(value));
  }
}

void print_metadata(const Metadata& metadata) {
  if (metadata != Metadata{}) fmt::print("Metadata\n");
  detail::for_each_member(metadata, []<class T>(const char* name, const T& member) {
    if (member != T{}) print_member(name, member);
  });
}

void print_fallbacks(const Graph& planned, const Backend& backend) {
  const Program program = lower(backend)(planned);
  fmt::print("\nOn {}, {} node(s) fall back to the CPU\n", to_string(backend),
             program.fallbacks().size());
  for (const std::string& node : program.fallbacks()) fmt::print("  {}\n", node);
}

/// Returns the planned graph, unless some of its shapes are unknown.
std::optional<Graph> print_memory_plan(Graph unplanned) {
  unplanned = infer(std::move(unplanned));
  if (const int unknown = unplanned.analysis<Inferred>().unknown; unknown > 0) {
    fmt::print(
        "No memory plan: {} shapes are not known. Give --shape, and keep fold among any "
        "--passes.\n",
        unknown);
    return std::nullopt;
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
  return graph;
}

/// A plan for open sizes needs inputs to be made for, but not their elements.
int print_plan(const Program& program) {
  // Networks that halve an image five times take this.
  constexpr std::int64_t example = 32;
  std::vector<Tensor> inputs;
  for (const auto& [name, type] : program.inputs()) {
    require(type.dtype && type.shape.has_rank(), "input ", detail::in_quotes(name), " is ", type,
            ", so give it a --shape");
    Ints sizes;
    for (const Dim& dim : type.shape) sizes.push_back(dim.known() ? dim.size() : example);
    inputs.push_back(Tensor::borrow(type.element(), sizes, nullptr));
  }
  detail::within(
      [&] { return detail::concat("with each open size at ", example, ", which --shape changes"); },
      [&] { program.plans().for_inputs(inputs); });
  fmt::print("{}", to_string(program));
  return 0;
}

/// A page shows the graph that its profile is of, with the back end's shortcuts.
Graph after_passes(Graph graph, const Arguments& arguments, const CompileOptions& options) {
  if (!arguments.passes.empty()) return run_passes(std::move(graph), arguments.passes);
  return arguments.html && options.optimise ? optimise_for(options.backend)(std::move(graph))
                                            : detail::prepare(std::move(graph), options);
}

}  // namespace

int inspect(const Arguments& arguments) {
  const CompileOptions options = compile_options(arguments);
  if (arguments.plan && is_plan(arguments.model)) {
    fmt::print("{}", to_string(load_saved_program(arguments, options.backend)));
    return 0;
  }
  Graph graph = load_model(arguments);
  if (arguments.plan) return print_plan(detail::compile_keeping(std::move(graph), options, 1));
  const std::vector<NamedType> declared = detail::input_types(graph);
  std::vector<NamedType> optional;
  for (const NodeId id : optional_inputs(graph))
    optional.push_back({graph[id].name, graph.type({id})});
  std::optional<Graph> loaded;
  try {
    graph = infer(std::move(graph));
    if (arguments.html) loaded = graph;
    graph = after_passes(std::move(graph), arguments, options);
  } catch (const Error& error) {
    detail::rethrow_blaming(declared, {}, error);
  }
  if (arguments.dot || loaded) {
    fmt::print("{}", loaded ? page_of(*loaded, graph, arguments) : to_dot(graph));
    return 0;
  }
  print_metadata(metadata_of(graph));
  print_types("Inputs", detail::input_types(graph));
  if (!optional.empty()) print_types("Optional inputs, which have defaults", optional);
  print_types("Outputs", detail::output_types(graph));
  fmt::print("\n{}\n", to_string(graph));
  const std::optional<Graph> planned = print_memory_plan(std::move(graph));
  if (planned && arguments.device == "cuda") print_fallbacks(*planned, options.backend);
  return 0;
}

}  // namespace tenon::cli
