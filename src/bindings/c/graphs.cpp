/// Makes graphs for the C API: from a file, or of one operator.

#include "bindings/c/errors.hpp"
#include "bindings/c/handles.hpp"
#include "bindings/c/options.hpp"
#include "core/limits.hpp"
#include "io/file.hpp"

namespace tenon {

detail::Exported::Exported(std::string_view name, Registry own, Registry all)
    : name(name), own(std::move(own)), all(std::move(all)) {}

namespace bindings {
namespace {

/// Reads the options that all formats have, and calls `load(registry)`.
template <class Load>
tenon_graph loaded(OptionReader& options, const Load& load) {
  Limits limits;
  for (const auto& [name, member] : detail::limit_names)
    options.read(detail::concat("limit.", name), limits.*member);
  const std::vector<std::string> exposed = options.list("expose");
  options.finish();
  Graph graph = load(library().all.with_limits(limits));
  return {exposed.empty() ? std::move(graph) : expose_inputs(graph, exposed)};
}

/// Takes the type variables that no input fixes from the options, and the rest as attributes.
Op configured(const Op& op, OptionReader options) {
  List<DType, Signature::max_types> chosen;
  for (const int free : op.sig().free_types()) {
    const TypeVariable& variable = op.sig().types[free];
    std::string name = variable.fallback ? to_string(*variable.fallback) : "";
    options.read(variable.name, name);
    const std::optional<DType> dtype = detail::find_dtype(name);
    if (!dtype) fail(op.name(), " needs ", variable.name, " to be a dtype, such as \"f32\"");
    chosen.push_back(*dtype);
  }
  return op.with_types(chosen).parse(options.rest());
}

}  // namespace

const detail::Exported& library() {
  // Never destroyed, since a host's threads may outlive `main`.
  static const auto* const only = new detail::Exported(detail::exported());
  return *only;
}

Graph graph_of_operator(const Op& op, const std::vector<TensorType>& inputs) {
  const int count = static_cast<int>(inputs.size());
  require(op.sig().accepts_input_count(count), to_string(op.sig()), " cannot take ", count,
          " inputs");
  Graph graph(library().all);
  std::vector<AnyValue> values;
  for (int i = 0; i < count; ++i)
    values.push_back(inputs[i].dtype ? graph.input(op.input_name(i), inputs[i]) : AnyValue());
  const NodeId node = graph.add_node(op, values);
  for (int i = 0; i < op.visible_output_count(); ++i)
    graph.output(op.output_name(i), graph.value({node, i}));
  return graph;
}

}  // namespace bindings
}  // namespace tenon

using namespace tenon;
using namespace tenon::bindings;

tenon_error* tenon_graph_load(const char* file, const tenon_options* options, tenon_graph** graph) {
  return created(graph, [&] {
    const std::filesystem::path path = given_text(file, "file");
    const bool is_json = detail::has_extension(path, ".json");
    OptionReader reader(options);
    std::string params;
    if (is_json) reader.read("params", params);
    return loaded(reader, [&](const Registry& registry) {
      return is_json ? load_graph(path, params, registry) : load_onnx(path, registry);
    });
  });
}

tenon_error* tenon_graph_load_bytes(const void* bytes, size_t size, const tenon_options* options,
                                    tenon_graph** graph) {
  return created(graph, [&] {
    const std::span all = given_list(static_cast<const std::byte*>(bytes), size, "bytes");
    OptionReader reader(options);
    return loaded(reader, [&](const Registry& registry) { return load_onnx(all, registry); });
  });
}

tenon_error* tenon_graph_of_operator(const char* name, const tenon_options* attributes,
                                     const tenon_port* inputs, size_t count, tenon_graph** graph) {
  return created(graph, [&] {
    const Op op = configured(library().all.at(given_text(name, "name")), OptionReader(attributes));
    std::vector<TensorType> types;
    for (const tenon_port& port : given_list(inputs, count, "inputs"))
      types.push_back(port.dtype != 0 ? type_of_port(port) : TensorType{});
    return tenon_graph{graph_of_operator(op, types)};
  });
}

tenon_error* tenon_graph_inputs(const tenon_graph* graph, const tenon_port** ports, size_t* count) {
  return caught([&] { given(graph, "graph").inputs.show(ports, count); });
}

tenon_error* tenon_graph_outputs(const tenon_graph* graph, const tenon_port** ports,
                                 size_t* count) {
  return caught([&] { given(graph, "graph").outputs.show(ports, count); });
}

void tenon_graph_release(tenon_graph* graph) { delete graph; }
