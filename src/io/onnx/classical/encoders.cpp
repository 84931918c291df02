/// The operators of `ai.onnx.ml` that look categories up, and that convert between maps and
/// tensors.

#include "io/onnx/classical/common.hpp"
#include "ops/elementwise/formula.hpp"

namespace tenon::detail::onnx {
namespace {

using namespace ops;
using Values = NodeImport::Values;

/// The position of each element of an array among the keys, or else their number.
AnyValue positions_among(NodeImport& node, const ValueTree& x, const Datum& keys,
                         bool must_find = false) {
  FindKeys op = key_finder(keys, x);
  op.must_find = must_find;
  return node.apply(op, leaves_of({with_elements(x, cast(elements_of(x), op.keys.dtype()))}));
}

/// The value of each element's key, or else `fallback`.
ValueTree encoded(NodeImport& node, const Datum& keys, const Datum& values, const Datum& fallback) {
  require(keys.shape() == values.shape(), "it has ", keys.shape()[0], " keys, but ",
          values.shape()[0], " values");
  require(are_strings(fallback) == are_strings(values) && product(fallback.shape()) == 1,
          "its default cannot be ", to_string(fallback));
  Graph& g = node.graph();
  const AnyValue positions = positions_among(node, array_input(node, 0), keys);
  if (are_strings(values)) {
    std::vector<std::string> all = values.strings();
    all.push_back(fallback.strings()[0]);
    return picked(constant_strings(g, Datum::strings(all)), positions);
  }
  const Tensor last = fallback.tensor().cast(values.tensor().dtype()).reshaped({1});
  return picked(node.apply(Concat{}, {g.constant(values.tensor()), g.constant(last)}), positions);
}

Datum default_for(NodeImport& node, const Datum& values) {
  const auto text = node.get<std::string>("default_string", "_Unused");
  const double real = node.get("default_float", -0.0);
  const auto integer = node.get<std::int64_t>("default_int64", -1);
  if (node.attribute("default_tensor") != nullptr) return list_attribute(node, {"default_tensor"});
  if (are_strings(values)) return Datum::strings({text});
  return is_float(values.tensor().dtype()) ? Tensor::scalar(real) : Tensor::scalar(integer);
}

/// Strings become integers, and integers become strings.
Values in_either_direction(NodeImport& node, const Datum& strings, const Datum& integers) {
  const bool has_strings = is_strings(array_input(node, 0));
  const Datum& values = has_strings ? integers : strings;
  return node.give(
      {encoded(node, has_strings ? strings : integers, values, default_for(node, values))});
}

Values category_mapper(NodeImport& node) {
  const Graph::Scope scope = node.scope();
  return in_either_direction(node, list_attribute(node, {"cats_strings"}),
                             list_attribute(node, {"cats_int64s"}));
}

Values label_encoder(NodeImport& node) {
  const Graph::Scope scope = node.scope();
  // Only the form of opset 1 has this.
  if (node.attribute("classes_strings") != nullptr) {
    const Datum classes = list_attribute(node, {"classes_strings"});
    return in_either_direction(node, classes,
                               counting(node.graph().registry().limits(), classes.shape()));
  }
  const Datum keys =
      list_attribute(node, {"keys_strings", "keys_int64s", "keys_floats", "keys_tensor"});
  const Datum values =
      list_attribute(node, {"values_strings", "values_int64s", "values_floats", "values_tensor"});
  return node.give({encoded(node, keys, values, default_for(node, values))});
}

Values one_hot_encoder(NodeImport& node) {
  const Graph::Scope scope = node.scope();
  const Datum keys = list_attribute(node, {"cats_strings", "cats_int64s"});
  const AnyValue positions =
      positions_among(node, array_input(node, 0), keys, !node.get("zeros", true));
  const AnyValue off_and_on = node.graph().constant(Tensor::of<float>({2}, {0, 1}));
  return {node.apply(OneHot{.depth = keys.shape()[0], .wraps = false}, {off_and_on, positions})};
}

Values zip_map(NodeImport& node) {
  const Graph::Scope scope = node.scope();
  const Datum keys = list_attribute(node, {"classlabels_strings", "classlabels_int64s"});
  const AnyValue rows = rows_of(node, DType::f32);
  node.graph().refine(rows.entry(), {{}, {Dim(), keys.shape()[0]}});
  return node.give({{TreeKind::map_rows, {constant_array(node.graph(), keys), rows}}});
}

const ValueTree& map_input(NodeImport& node) {
  require(node.input_is(0, TreeKind::map), "its input is not a map");
  return node.tree(0);
}

/// A row of `width` zeros or empty strings, with the values at their positions. A position of
/// `width` drops its value.
ValueTree spread_out(NodeImport& node, const ValueTree& values, const AnyValue& positions,
                     std::int64_t width) {
  const AnyValue& elements = elements_of(values);
  const AnyValue zeros = full(node.graph(), {elements.dtype(), {checked_add(width, 1)}}, 0);
  const AnyValue row = node.apply(ScatterElements{}, {zeros, elements, positions});
  return with_elements(values,
                       node.apply(Unsqueeze{{0}}, {node.apply(Slice{{0}, {width}}, {row})}));
}

Values dict_vectorizer(NodeImport& node) {
  const Graph::Scope scope = node.scope();
  const ValueTree& map = map_input(node);
  const Datum keys = list_attribute(node, {"string_vocabulary", "int64_vocabulary"});
  return node.give(
      {spread_out(node, map.parts[1], positions_among(node, map.parts[0], keys), keys.shape()[0])});
}

ValueTree cast_array(NodeImport& node, const ValueTree& x, std::optional<DType> to) {
  if (!is_strings(x) && to) return cast(x.tensor, *to);
  if (is_strings(x) && !to) return x;
  Graph& g = node.graph();
  if (to) {
    const Op read = Op(StringToNumber{}).with_types({to == DType::i64 ? DType::i64 : DType::f64});
    return cast(node.apply(read, leaves_of({x})), *to);
  }
  const Values parts = g.values(g.add_node(NumberToString{}, {cast(x.tensor, DType::f64)}));
  return strings_tree(parts[0], parts[1]);
}

Values cast_map(NodeImport& node) {
  const Graph::Scope scope = node.scope();
  const ValueTree& map = map_input(node);
  require(!is_strings(map.parts[0]), "its map has strings as keys");
  const AnyValue keys = cast(map.parts[0].tensor, DType::i64);
  constexpr std::array<std::optional<DType>, 3> targets{DType::f32, DType::i64, std::nullopt};
  const ValueTree values = cast_array(
      node, map.parts[1], targets.at(choice_of(node, "cast_to", "TO_FLOAT|TO_INT64|TO_STRING")));
  const auto width = node.get<std::int64_t>("max_map", 1);
  if (choice_of(node, "map_form", "DENSE|SPARSE") == 0) {
    return node.give({picked(values, node.apply(Unsqueeze{{0}}, {node.apply(ArgSort{}, {keys})}))});
  }
  require(width > 0, "its max_map is ", width);
  const auto position = [&](auto key) { return math::where(key >= 0 && key < width, key, width); };
  return node.give({spread_out(node, values, formula(position, keys), width)});
}

}  // namespace

std::vector<Mapping> encoders() {
  return {{"ai.onnx.ml.LabelEncoder", label_encoder},
          {"ai.onnx.ml.CategoryMapper", category_mapper},
          {"ai.onnx.ml.OneHotEncoder", one_hot_encoder},
          {"ai.onnx.ml.ZipMap", zip_map, 1, &tree_import},
          {"ai.onnx.ml.DictVectorizer", dict_vectorizer},
          {"ai.onnx.ml.CastMap", cast_map}};
}

}  // namespace tenon::detail::onnx
