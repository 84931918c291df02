/// Describes graphs and operators as text. `docs/bindings/c.md` gives the forms of the JSON.

#include <nlohmann/json.hpp>

#include "bindings/c/errors.hpp"
#include "bindings/c/handles.hpp"
#include "core/names.hpp"
#include "graph/open_sizes.hpp"
#include "io/drawing.hpp"
#include "op/attribute_text.hpp"
#include "op/attributes.hpp"

namespace tenon::bindings {
namespace {

using Json = nlohmann::json;

std::string dumped(const Json& json) {
  return json.dump(-1, ' ', false, Json::error_handler_t::replace);
}

Json metadata_as_json(const Metadata& metadata) {
  const auto& properties = metadata.metadata_props;
  return {{"producer_name", metadata.producer_name},
          {"domain", metadata.domain},
          {"model_version", metadata.model_version},
          {"doc_string", metadata.doc_string},
          {"graph_name", metadata.graph_name},
          {"graph_doc_string", metadata.graph_doc_string},
          {"metadata_props", Dictionary(properties.begin(), properties.end())}};
}

/// Returns null unless the size is a polynomial in the first symbols, which have these names.
Json terms_of(const Dim& dim, const std::vector<std::string>& names) {
  if (!dim.has_extent()) return nullptr;
  Json terms = Json::array();
  for (const auto& [symbols, coefficient] : detail::polynomial_of(dim.extent())) {
    Json term = Json::array({coefficient});
    for (const int symbol : symbols) {
      if (symbol >= std::ssize(names)) return nullptr;
      term.push_back(names[symbol]);
    }
    terms.push_back(term);
  }
  return terms;
}

/// The outputs' sizes in terms of the inputs' named ones. The symbols have no examples, so nothing
/// is guarded, and the result holds for all inputs that the graph takes.
Json output_sizes(Graph graph) {
  const auto table = std::make_shared<detail::SizeTable>();
  std::vector<std::string> names;
  std::map<std::string, Size> symbols;
  for (const NodeId id : graph.inputs()) {
    Shape shape = graph.type({id}).shape;
    for (int axis = 0; shape.has_rank() && axis < shape.rank(); ++axis) {
      const std::string name(shape[axis].name());
      if (shape[axis].known() || name.empty()) continue;
      if (!symbols.contains(name)) symbols.emplace(names.emplace_back(name), table->read_size());
      shape[axis] = symbols.at(name);
    }
    graph.refine({id}, {{}, shape});
  }
  if (!names.empty()) detail::set_size_table(graph, table);
  graph = infer(std::move(graph));

  Json outputs = Json::array();
  for (const auto& [name, type] : detail::output_types(graph)) {
    Json shape = type.shape.has_rank() ? Json::array() : Json();
    for (const Dim& dim : type.shape) shape.push_back(terms_of(dim, names));
    outputs.push_back(shape);
  }
  return outputs;
}

std::string description(const Graph& graph, std::string_view format) {
  if (format == "text") return to_string(graph);
  if (format == "dot") return to_dot(graph);
  if (format == "svg") return detail::to_svg(graph);
  if (format == "metadata") return dumped(metadata_as_json(metadata_of(graph)));
  if (format == "sizes") return dumped(output_sizes(graph));
  fail("there is no format ", detail::in_quotes(format),
       "; there are text, dot, svg, metadata, sizes");
}

Json ports_as_json(std::span<const Port> ports) {
  constexpr std::string_view arities[]{"one", "optional", "variadic"};
  Json list = Json::array();
  for (const Port& port : ports) {
    if (port.hidden) continue;
    list.push_back({{"name", port.name}, {"arity", arities[static_cast<int>(port.arity)]}});
  }
  return list;
}

Json operator_as_json(const Op& op) {
  // In the order of `AttributeValue`, whose last two kinds have no text.
  constexpr std::string_view kinds[]{"bool", "int", "float", "str", "int[]", "float[]"};
  const Signature& sig = op.sig();
  Json attributes = Json::object();
  for (const std::string_view name : op.attribute_names()) {
    const std::size_t kind = op.attribute(name).index();
    if (kind < std::size(kinds)) attributes[std::string(name)] = kinds[kind];
  }
  for (const int free : sig.free_types()) attributes[std::string(sig.types[free].name)] = "str";
  const OnnxName onnx = library().all.table<OnnxName>()[op];
  return {{"name", op.name()},
          {"function", detail::snake_case(op.name())},
          {"signature", to_string(sig)},
          {"doc", sig.doc},
          {"onnx_domain", onnx.domain},
          {"onnx_name", onnx.name.empty() ? op.name() : onnx.name},
          {"inputs", ports_as_json(sig.inputs)},
          {"outputs", ports_as_json(sig.outputs)},
          {"attributes", attributes}};
}

template <class Make>
tenon_error* give_text(char** text, const Make& make) {
  return caught([&] {
    given(text, "text") = nullptr;
    const std::string made = make();
    *text = new char[made.size() + 1];
    std::copy_n(made.c_str(), made.size() + 1, *text);
  });
}

}  // namespace
}  // namespace tenon::bindings

using namespace tenon::bindings;

tenon_error* tenon_graph_describe(const tenon_graph* graph, const char* format, char** text) {
  return give_text(
      text, [&] { return description(given(graph, "graph").graph, given_text(format, "format")); });
}

tenon_error* tenon_describe_operators(char** text) {
  return give_text(text, [] {
    Json operators = Json::array();
    for (const tenon::Op& op : library().own.all()) operators.push_back(operator_as_json(op));
    return dumped({{"name", library().name}, {"operators", operators}});
  });
}

void tenon_text_release(char* text) { delete[] text; }
