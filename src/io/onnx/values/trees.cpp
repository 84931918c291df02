#include "io/onnx/values/trees.hpp"

#include <tenon/io/onnx.hpp>

#include "io/onnx/values/runs.hpp"
#include "io/values/datum_proto.hpp"
#include "io/values/parts.hpp"
#include "op/attributes.hpp"
#include "ops/values/string_access.hpp"

namespace tenon::detail::onnx {
namespace {

using TypeKind = DatumType::Kind;

ValueTree take_value(std::span<const AnyValue>& leaves, const DatumType& type) {
  const auto leaf = [&] { return std::exchange(leaves, leaves.subspan(1))[0]; };
  const auto part = [&](const DatumType& of, int i) { return take_value(leaves, of.parts[i]); };
  // The elements of a braced list are evaluated in order.
  switch (type.kind) {
    case TypeKind::tensor: return leaf();
    case TypeKind::strings: return {TreeKind::strings, {leaf(), leaf()}};
    case TypeKind::optional: return {TreeKind::optional, {leaf(), part(type, 0)}};
    case TypeKind::map: return {TreeKind::map, {part(type, 0), part(type, 1)}};
    default: break;
  }
  const DatumType& element = type.parts[0];
  if (is_map_rows(type)) return {TreeKind::map_rows, {part(element, 0), part(element, 1)}};
  ValueTree run{TreeKind::packed, {leaf(), part(type, 0)}};
  // Only a declared rank is relied on. Files often declare scalars where they mean any shape.
  const Shape& declared = element.tensor.shape;
  if (declared.has_rank() && declared.rank() > 0) run.shape = Shape::of_rank(declared.rank());
  return sequence_of(element.tensor.dtype, {run});
}

}  // namespace

ValueTree constant_strings(Graph& graph, const Datum& strings) {
  const StringTensors tensors = encode_strings(strings.shape(), strings.strings());
  const AnyValue spans = graph.constant(tensors.spans);
  return strings_tree(spans, graph.constant(tensors.characters));
}

AnyValue string_lengths(const AnyValue& spans) {
  return formula([](auto span) { return span - span / span_unit * span_unit; }, spans);
}

AnyValue total_length(const AnyValue& spans) {
  return spans.graph().add(ops::ReduceSum{.keep_dims = false}, string_lengths(spans));
}

void share_characters(Trees& arrays) {
  if (arrays.empty() || !is_strings(arrays[0])) return;
  Graph& graph = characters_of(arrays[0]).graph();
  std::vector<AnyValue> pools;
  // Where each of them starts, once they are joined. That of the first is empty.
  std::map<Entry, AnyValue> starts;
  for (ValueTree& array : arrays) {
    const AnyValue& own = characters_of(array);
    const auto [start, is_new] = starts.try_emplace(own.entry());
    if (is_new && !pools.empty()) {
      const AnyValue length = scalar_size(pools.back(), 0);
      const AnyValue& before = starts[pools.back().entry()];
      start->second = before ? before + length : length;
    }
    if (is_new) pools.push_back(own);
    if (!start->second) continue;
    const auto shifted = [](auto span, auto by) { return span + by * span_unit; };
    array.parts[0] = formula(shifted, elements_of(array), start->second);
  }
  if (pools.size() == 1) return;
  const AnyValue all = graph.add(ops::Concat{}, pools);
  for (ValueTree& array : arrays) array.parts[1] = all;
}

void compact_strings(ValueTree& tree) {
  if (!is_strings(tree)) {
    for (ValueTree& part : tree.parts) compact_strings(part);
    return;
  }
  const AnyValue spans = elements_of(tree);
  Graph& graph = spans.graph();
  const auto parts =
      graph.values(graph.add_node(Op(ops::StringCompact{}).deferring("size"),
                                  {spans, characters_of(tree), total_length(spans)}));
  tree = strings_tree(parts[0], parts[1]);
}

const ValueTree& array_input(NodeImport& node, int i) {
  const ValueTree& input = node.tree(i);
  if (!is_array(input)) fail("input ", i, " must be a tensor, not ", type_of(input));
  return input;
}

const ValueTree& strings_input(NodeImport& node, int i) {
  const ValueTree& input = node.tree(i);
  if (!is_strings(input)) fail("input ", i, " must be strings, not ", type_of(input));
  return input;
}

Datum strings_attribute(NodeImport& node, std::string_view name) {
  const AttributeProto* attribute = node.attribute(name);
  if (attribute == nullptr) return {};
  if (attribute->tensor && holds_strings(*attribute->tensor))
    return decode_strings(*attribute->tensor);
  const auto* text = attribute->plain ? std::get_if<std::string>(&*attribute->plain) : nullptr;
  if (text != nullptr) return Datum::strings({}, {*text});
  require(!attribute->plain && !attribute->tensor && !attribute->graph, "attribute ",
          in_quotes(name), " must be strings");
  return Datum::strings({attribute->texts.begin(), attribute->texts.end()});
}

ValueTree as_optional(Graph& graph, const ValueTree& value) {
  if (value.kind == TreeKind::optional) return value;
  return {TreeKind::optional, {graph.constant(Tensor::scalar(true)), value}};
}

ValueTree held_by(const ValueTree& value, const std::string& name) {
  if (value.kind != TreeKind::optional) return value;
  const AnyValue& is_present = value.parts[0].tensor;
  const Tensor* known = constant_of(is_present);
  if (known == nullptr || !known->values<bool>()[0])
    is_present.graph().add_node(ops::RequireElement{}, {is_present}, name);
  return value.parts[1];
}

DatumType type_of(const ValueTree& tree) {
  require(static_cast<bool>(tree), "a value is missing");
  const auto map = [&] {
    return DatumType{TypeKind::map, {}, {type_of(tree.parts[0]), type_of(tree.parts[1])}};
  };
  switch (tree.kind) {
    case TreeKind::tensor: return {TypeKind::tensor, {tree.tensor.type().dtype}};
    case TreeKind::strings: return {TypeKind::strings};
    case TreeKind::optional: return {TypeKind::optional, {}, {type_of(tree.parts[1])}};
    case TreeKind::map: return map();
    case TreeKind::map_rows: return {TypeKind::sequence, {}, {map()}};
    default:
      return {TypeKind::sequence,
              {},
              {{tree.dtype ? TypeKind::tensor : TypeKind::strings, {tree.dtype}}}};
  }
}

void require_same_type(const DatumType& a, const DatumType& b) {
  // Inference compares tensors.
  if (a.kind == TypeKind::tensor && b.kind == TypeKind::tensor) return;
  require(to_string(a) == to_string(b), "a value would be both ", a, " and ", b);
}

ValueTree standard_value(const std::string& name, const DatumType& type,
                         const std::function<AnyValue(const NamedType&)>& make) {
  std::vector<AnyValue> leaves;
  for (const NamedType& part : parts_of(name, type)) leaves.push_back(make(part));
  std::span<const AnyValue> rest(leaves);
  return take_value(rest, type);
}

ValueTree add_inputs(Graph& graph, const std::string& name, const DatumType& type) {
  return standard_value(name, type,
                        [&](const NamedType& part) { return graph.input(part.name, part.type); });
}

ValueTree standardised(Graph& graph, const ValueTree& tree) {
  if (tree.kind == TreeKind::sequence) return sequence_of(tree.dtype, {packed_run(graph, tree)});
  if (tree.kind != TreeKind::optional) return tree;
  return {TreeKind::optional, {tree.parts[0], standardised(graph, tree.parts[1])}};
}

}  // namespace tenon::detail::onnx
