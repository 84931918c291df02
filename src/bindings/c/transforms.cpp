/// Derivatives and batches of whole graphs. A host's differentiation needs nothing but these:
///
///     f(x) -> y      vjp(x, y_head) -> x_gradient      jvp(x, x_tangent) -> y_tangent

#include "bindings/c/errors.hpp"
#include "bindings/c/handles.hpp"
#include "bindings/c/options.hpp"
#include "graph/replay.hpp"
#include "train/reverse_mode.hpp"

namespace tenon::bindings {
namespace {

/// Some inputs or outputs of a graph.
struct Ends {
  std::vector<std::string> names;
  std::vector<AnyValue> values;
};

/// Returns those that are named, or else all that can be differentiated.
Ends chosen_ends(std::string_view role, const std::vector<NamedType>& ports,
                 const std::vector<AnyValue>& values, const std::vector<std::string>& names) {
  Ends ends;
  const auto add = [&](std::size_t i) {
    ends.names.push_back(ports[i].name);
    ends.values.push_back(values[i]);
  };
  for (const std::string& name : names) {
    const auto found = std::ranges::find(ports, name, &NamedType::name);
    require(found != ports.end(), "the graph has no ", role, " named ", detail::in_quotes(name));
    add(found - ports.begin());
  }
  for (std::size_t i = 0; names.empty() && i < ports.size(); ++i) {
    if (detail::is_differentiable(ports[i].type)) add(i);
  }
  return ends;
}

Graph linearised(const Graph& source, const passes::Gradient& request, bool is_reverse) {
  Graph graph = detail::blank_like(source);
  std::vector<AnyValue> inputs;
  for (const NodeId id : source.inputs())
    inputs.push_back(graph.value({graph.copy_node(source[id], {})}));
  const Ends ys = chosen_ends("output", detail::output_types(source),
                              detail::inline_graph(graph, source, inputs), request.of);
  const Ends xs =
      chosen_ends("input", detail::input_types(source), inputs, request.with_respect_to);

  const Ends& from = is_reverse ? ys : xs;
  std::vector<AnyValue> seeds;
  for (std::size_t i = 0; i < from.names.size(); ++i) {
    std::string name = from.names[i] + (is_reverse ? "_head" : "_tangent");
    while (graph.find_leaf(name)) name += "_";
    seeds.push_back(graph.input(name, from.values[i].type()));
  }
  const std::vector<AnyValue> found =
      is_reverse ? gradients(ys.values, xs.values, {.heads = seeds, .allow_unused = true})
                 : jvp(ys.values, xs.values, seeds);
  for (std::size_t i = 0; i < found.size(); ++i)
    graph.output(is_reverse ? xs.names[i] + "_gradient" : ys.names[i] + "_tangent", found[i]);
  return prune(std::move(graph));
}

/// Returns a name for a new axis that no input has yet.
std::string new_axis_name(const Graph& graph) {
  std::string name = "batch";
  const auto has_it = [&](NodeId id) {
    return std::ranges::count(graph.type({id}).shape, name, &Dim::name) > 0;
  };
  while (std::ranges::any_of(graph.inputs(), has_it)) name += "_";
  return name;
}

Graph apply_transform(const Graph& graph, std::string_view transform, OptionReader options) {
  if (transform == "vmap") {
    const passes::Vmap pass{options.list("inputs"), new_axis_name(graph)};
    options.finish();
    return pass(graph);
  }
  const passes::Gradient request{options.list("of"), options.list("with_respect_to")};
  options.finish();
  if (transform == "gradient") return request(graph);
  require(transform == "vjp" || transform == "jvp", "there is no transform ",
          detail::in_quotes(transform), "; there are gradient, vjp, jvp, vmap");
  return linearised(graph, request, transform == "vjp");
}

}  // namespace
}  // namespace tenon::bindings

using namespace tenon::bindings;

tenon_error* tenon_graph_transform(const tenon_graph* graph, const char* transform,
                                   const tenon_options* options, tenon_graph** transformed) {
  return created(transformed, [&] {
    return tenon_graph{apply_transform(given(graph, "graph").graph,
                                       given_text(transform, "transform"), OptionReader(options))};
  });
}
