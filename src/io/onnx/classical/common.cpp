#include "io/onnx/classical/common.hpp"

#include <numbers>

#include "io/values/datum_proto.hpp"
#include "op/attributes.hpp"
#include "ops/values/string_access.hpp"

namespace tenon::detail::onnx {
namespace {

using namespace ops;

/// Winitzki's approximation, which is off by up to 0.2%. ONNX Runtime and ONNX's reference both use
/// it, so the exact function would disagree with them.
Traced probit(const Traced& p) {
  constexpr double a = 0.147;
  const Traced x = 2 * p - 1;
  const Traced log = math::log((1 - x) * (1 + x));
  const Traced v = 2 / (std::numbers::pi * a) + 0.5 * log;
  const Traced size = std::numbers::sqrt2 * math::sqrt(math::sqrt(v * v - log / a) - v);
  return math::where(x < 0, -size, size);
}

}  // namespace

Tensor tensor_attribute(NodeImport& node, std::string_view name) {
  std::optional<AttributeValue> value = node.find(name);
  if (!value) return {};
  if (const auto* list = std::get_if<Integers>(&*value))
    return Tensor::of({std::ssize(*list)}, *list);
  if (auto* list = std::get_if<Reals>(&*value))
    return Tensor::borrow(std::span(*list), {std::ssize(*list)}).cast(DType::f32);
  const auto* tensor = std::get_if<Tensor>(&*value);
  require(tensor != nullptr, "its ", name, " is not a list of numbers");
  return tensor->reshaped({tensor->size()});
}

Datum list_attribute(NodeImport& node, std::initializer_list<std::string_view> names) {
  Datum found;
  for (const std::string_view name : names) {
    const AttributeProto* attribute = node.attribute(name);
    if (attribute == nullptr) continue;
    const bool has_strings =
        attribute->tensor ? holds_strings(*attribute->tensor) : !attribute->plain;
    Datum list = has_strings ? strings_attribute(node, name) : tensor_attribute(node, name);
    if (list.shape().size() != 1) list = Datum::strings(list.strings());
    if (list.shape()[0] == 0) continue;
    require(!found, "it has more than one of ", join(names, ", "));
    found = list;
  }
  require(static_cast<bool>(found), "it has no ", join(names, " or "));
  return found;
}

AnyValue table_of(NodeImport& node, std::string_view name, DType dtype, const Ints& shape) {
  const Tensor table = tensor_attribute(node, name);
  require(table.size() > 0, "it has no ", name);
  return within(
      [&] { return concat("attribute ", name); },
      [&] { return node.apply(Reshape{shape}, {node.graph().constant(table.cast(dtype))}); });
}

ValueTree constant_array(Graph& graph, const Datum& array) {
  return are_strings(array) ? constant_strings(graph, array) : graph.constant(array.tensor());
}

ValueTree picked(const ValueTree& array, const AnyValue& positions) {
  return with_elements(array, positions.graph().add(Gather{}, elements_of(array), positions));
}

FindKeys key_finder(const Datum& keys, const ValueTree& x) {
  require(is_strings(x) == are_strings(keys), "it looks for ", to_string(keys),
          ", but its input holds ", is_strings(x) ? "strings" : "numbers");
  if (is_strings(x)) {
    const StringTensors encoded = encode_strings(keys.shape(), keys.strings());
    return {encoded.spans, encoded.characters};
  }
  const DType dtype = keys.tensor().dtype();
  return {keys.tensor().cast(is_float(dtype) ? compute_type(dtype) : DType::i64)};
}

int choice_of(NodeImport& node, std::string_view name, std::string_view choices) {
  const std::string text = node.get(name, choice_name(choices, 0));
  return within([&] { return concat("attribute ", name); },
                [&] { return choice_index(choices, text); });
}

AnyValue rows_of(NodeImport& node, DType dtype) {
  const AnyValue x = cast(node.input(0), dtype);
  if (!x.shape().has_rank()) return node.graph().add(Flatten{-1}, x);
  require(x.shape().rank() == 1 || x.shape().rank() == 2, "it takes a vector or a matrix, not ",
          x.shape());
  return x.shape().rank() == 2 ? x : node.graph().add(Unsqueeze{{0}}, x);
}

PostTransform post_transform_of(NodeImport& node) {
  return static_cast<PostTransform>(
      choice_of(node, "post_transform", "NONE|SOFTMAX|LOGISTIC|SOFTMAX_ZERO|PROBIT"));
}

AnyValue transformed(const AnyValue& scores, std::int64_t columns, PostTransform transform) {
  using enum PostTransform;
  Graph& g = scores.graph();
  if (transform == PostTransform::probit) return formula(onnx::probit, scores);
  if (transform == none || columns == 1) return scores;
  if (transform == logistic) return g.add(Sigmoid{}, scores);
  if (transform == softmax) return g.add(Softmax{}, scores);
  const auto without_zeros = [](auto x) { return math::where(math::abs(x) > 1e-7, x, -HUGE_VAL); };
  return g.add(Softmax{}, formula(without_zeros, scores));
}

AnyValue two_class_scores(const AnyValue& score, PostTransform transform, bool is_probability) {
  const auto pair = [&](double first, double second) {
    return score.graph().constant(Tensor::of<double>({2}, {first, second}).cast(score.dtype()));
  };
  const AnyValue opposed = score * pair(-1, 1);
  if (transform == PostTransform::logistic) return transformed(opposed, 2, transform);
  return transformed(is_probability ? opposed + pair(1, 0) : opposed, 1, transform);
}

ValueTree ClassLabels::of_best(const AnyValue& scores) const {
  Graph& g = scores.graph();
  return picked(constant_array(g, labels_), g.add(ArgMax{1, false}, scores));
}

ValueTree ClassLabels::of_decision(const AnyValue& is_second) const {
  Graph& g = is_second.graph();
  return picked(constant_array(g, labels_), g.add(Squeeze{{1}}, cast(is_second, DType::i64)));
}

std::vector<Mapping> classical() {
  std::vector<Mapping> all;
  for (const auto group : {tree_ensembles, linear_models, preprocessing, encoders}) {
    std::ranges::copy(group(), std::back_inserter(all));
  }
  return all;
}

}  // namespace tenon::detail::onnx
