/// The ONNX operators on optional values.

#include "io/onnx/values/conversions.hpp"
#include "io/values/datum_proto.hpp"
#include "ops/elementwise/formula.hpp"

namespace tenon::detail::onnx {
namespace {

NodeImport::Values make_optional(NodeImport& node) {
  const AttributeProto* declared = node.attribute("type");
  if (node.has_input(0)) return node.give({as_optional(node.graph(), node.tree(0))});
  require(declared != nullptr && !declared->type.empty(), "it needs an input or a type");
  const DatumType held = decode_datum_type(declared->type);
  require(held.kind != DatumType::Kind::optional, "it cannot hold ", held);
  // Zeros are a false flag, empty strings and an empty sequence.
  const auto zeros = [&](const NamedType& part) {
    Shape shape;
    for (const Dim& dim : part.type.shape) shape.push_back(dim.known() ? dim.size() : 0);
    return full(node.graph(), {part.type.dtype, shape}, 0);
  };
  return node.give({standard_value("", {DatumType::Kind::optional, {}, {held}}, zeros)});
}

NodeImport::Values has_element(NodeImport& node) {
  if (!node.has_input(0)) return {node.graph().constant(Tensor::scalar(false))};
  return {as_optional(node.graph(), node.tree(0)).parts[0].tensor};
}

NodeImport::Values get_element(NodeImport& node) {
  return node.give({held_by(node.tree(0), node.name())});
}

}  // namespace

std::vector<Mapping> optionals() {
  return {{"Optional", make_optional, 15},
          {"OptionalHasElement", has_element, 15},
          {"OptionalGetElement", get_element, 15}};
}

}  // namespace tenon::detail::onnx
