/// Lets a model's inputs, its outputs and its ordinary operators have values of any kind.

#include "io/onnx/tensor.hpp"
#include "io/onnx/values/conversions.hpp"
#include "io/values/datum_proto.hpp"
#include "io/values/parts.hpp"
#include "op/attributes.hpp"

namespace tenon::detail::onnx {
namespace {

ValueTree model_input(Graph& graph, const ValueInfo& input) {
  const DatumType type = decode_datum_type(input.type);
  if (type.kind == DatumType::Kind::tensor) return {};
  return add_inputs(graph, std::string(input.name), type);
}

void model_output(Graph& graph, const ValueInfo& output, const ValueTree& value) {
  const ValueTree tree =
      standardised(graph, is_optional_type(output.type) ? as_optional(graph, value) : value);
  const std::vector<NamedType> parts = parts_of(std::string(output.name), type_of(tree));
  auto part = parts.begin();
  for_each_leaf(tree, [&](const AnyValue& leaf) { graph.output(part++->name, leaf); });
}

ValueTree string_initialiser(Graph& graph, std::string_view tensor) {
  return within([&] { return "initialiser " + in_quotes(tensor_name(tensor)); },
                [&] { return constant_strings(graph, decode_strings(tensor)); });
}

/// It is empty if the Constant holds numbers.
Datum strings_of_constant(NodeImport& node) {
  const AttributeProto* value = node.attribute("value");
  if (value == nullptr) {
    const Datum one = strings_attribute(node, "value_string");
    return one ? one : strings_attribute(node, "value_strings");
  }
  return value->tensor && holds_strings(*value->tensor) ? decode_strings(*value->tensor) : Datum();
}

/// An operator that only moves elements or fills in zeros, and so takes spans as it takes numbers.
struct Mover {
  std::string_view name;
  /// The inputs that have the elements. An empty list means all.
  List<int, 2> sources{0};
};

constexpr Mover movers[] = {{"CenterCropPad"},
                            {"Compress"},
                            {"Concat", {}},
                            {"DepthToSpace"},
                            {"Expand"},
                            {"Flatten"},
                            {"Gather"},
                            {"GatherElements"},
                            {"GatherND"},
                            {"OneHot", {2}},
                            {"Pad", {0, 2}},
                            {"Reshape"},
                            {"ReverseSequence"},
                            {"Scatter", {0, 2}},
                            {"ScatterElements", {0, 2}},
                            {"ScatterND", {0, 2}},
                            {"Slice"},
                            {"SpaceToDepth"},
                            {"Split"},
                            {"Squeeze"},
                            {"TensorScatter", {0, 1}},
                            {"Tile"},
                            {"Transpose"},
                            {"Trilu"},
                            {"Unsqueeze"},
                            {"Where", {1, 2}}};

NodeImport::Values move_strings(const Mover& mover, const Mapping& mapping, NodeImport& node) {
  if (mover.name.starts_with("Scatter")) node.support_only("reduction", std::string("none"));
  std::vector<int> ports;
  Trees sources;
  for (int i = 0; i < node.input_count(); ++i) {
    if (!node.has_input(i) || (!mover.sources.empty() && !mover.sources.contains(i))) continue;
    ports.push_back(i);
    sources.push_back(strings_input(node, i));
  }
  share_characters(sources);
  for (std::size_t i = 0; i < ports.size(); ++i) node.tree(ports[i]) = elements_of(sources[i]);
  Trees results;
  for (const AnyValue& spans : mapping.convert(node))
    results.push_back(with_elements(sources.at(0), spans));
  return node.give(results);
}

bool deals_in_strings(const Mapping& mapping, NodeImport& node) {
  for (int i = 0; i < node.input_count(); ++i) {
    if (node.input_is(i, TreeKind::strings)) return true;
  }
  return mapping.name == "Cast" && node.get<std::int64_t>("to", 0) == string_code;
}

NodeImport::Values convert_on_trees(const Mapping& mapping, NodeImport& node,
                                    const Vocabulary& vocabulary) {
  const std::string_view name = mapping.name;
  if (name == "If") return branch_on_trees(node);
  if (name == "Loop") return loop_on_trees(node);
  if (name == "Identity" && node.has_input(0) && !node.input_is(0, TreeKind::tensor))
    return node.give({node.tree(0)});
  if (const Datum strings = name == "Constant" ? strings_of_constant(node) : Datum())
    return node.give({constant_strings(node.graph(), strings)});
  if (!deals_in_strings(mapping, node)) return mapping.convert(node);

  if (const Mapping* own = vocabulary.find(concat(on_strings, name))) return own->convert(node);
  if (const Mover* mover = std::ranges::find(movers, name, &Mover::name); mover != std::end(movers))
    return move_strings(*mover, mapping, node);
  if (name == "Shape" || name == "Size") node.tree(0) = AnyValue(elements_of(node.tree(0)));
  return mapping.convert(node);
}

}  // namespace

constinit const TreeImport tree_import{model_input, model_output, holds_strings, string_initialiser,
                                       convert_on_trees};

}  // namespace tenon::detail::onnx
