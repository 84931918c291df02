/// The ONNX operators that read or write the characters of strings.

#include <tenon/io/onnx.hpp>

#include "io/onnx/operators/quantisation.hpp"
#include "io/onnx/tensor.hpp"
#include "io/onnx/values/conversions.hpp"
#include "op/attributes.hpp"
#include "ops/values/string_access.hpp"

namespace tenon::detail::onnx {
namespace {

using Values = NodeImport::Values;
using Case = ops::StringCase::Case;

/// The spans and characters of inputs 0 and 1, broadcast to one shape.
Values broadcast_strings(NodeImport& node) {
  const ValueTree& a = strings_input(node, 0);
  const ValueTree& b = strings_input(node, 1);
  const auto scope = node.scope();
  // It gives x, but reads both. Unlike an Expand, it needs neither shape.
  const auto first = [](auto x, auto other) { return math::max(x, math::min(x, other)); };
  return {formula(first, elements_of(a), elements_of(b)), characters_of(a),
          formula(first, elements_of(b), elements_of(a)), characters_of(b)};
}

Values string_concat(NodeImport& node) {
  Values inputs = broadcast_strings(node);
  const AnyValue first = total_length(inputs[0]);
  inputs.push_back(first + total_length(inputs[2]));
  const Values parts = node.emit(Op(ops::StringConcat{}).deferring("size"), inputs);
  return node.give({strings_tree(parts[0], parts[1])});
}

Values string_equal(NodeImport& node) {
  return node.emit(ops::StringEqual{}, broadcast_strings(node));
}

Values string_split(NodeImport& node) {
  Graph& graph = node.graph();
  const ValueTree& x = strings_input(node, 0);
  const ops::StringSplit op{node.get<std::string>("delimiter", ""),
                            node.get<std::int64_t>("maxsplit", -1)};
  require(is_utf8(op.delimiter), "the delimiter is not valid UTF-8");
  // The first only counts.
  const AnyValue counts = node.emit(op, leaves_of({x}))[1];
  const AnyValue width =
      math::max(AnyValue(graph.add(ops::ReduceMax{.keep_dims = false}, counts)), 0);
  const AnyValue pieces =
      node.emit(Op(op).deferring("width"), {elements_of(x), characters_of(x), width})[0];
  return node.give({with_elements(x, pieces), counts});
}

ValueTree in_case(NodeImport& node, const ValueTree& x, Case to) {
  const AnyValue room =
      formula([](auto size) { return size + size / 2; }, total_length(elements_of(x)));
  const Values parts = node.emit(Op(ops::StringCase{to}).deferring("size"),
                                 {elements_of(x), characters_of(x), room});
  return strings_tree(parts[0], parts[1]);
}

/// Sorted, as `StringFind` needs them.
Datum stop_words(NodeImport& node, bool is_case_sensitive) {
  const Datum given = strings_attribute(node, "stopwords");
  std::vector<std::string> words;
  if (given) words = given.strings();
  for (std::string& word : words) {
    require(is_utf8(word), "the stop word ", in_quotes(word), " is not valid UTF-8");
    if (!is_case_sensitive) append_in_case(word, std::exchange(word, {}), false);
  }
  std::ranges::sort(words);
  return Datum::strings(words);
}

/// The spans of a row of strings, but for those that `positions` has found. If no others are left,
/// it has one empty string.
AnyValue without_found(NodeImport& node, const AnyValue& spans, const AnyValue& positions) {
  Graph& graph = node.graph();
  const auto scope = node.scope();
  const auto reshaped = [&](const AnyValue& x, const AnyValue& shape) {
    return graph.value({graph.add_node(Op(ops::Reshape{}).deferring("shape"), {x, shape})});
  };
  const auto then = [&](const AnyValue& x, const AnyValue& last) -> AnyValue {
    return graph.add(ops::Concat{}, x, last);
  };
  const auto single = [&](std::int64_t value) {
    return graph.constant(Tensor::of<std::int64_t>({1}, {value}));
  };
  // This fails unless there is one row.
  const AnyValue length = graph.add(ops::ShapeOf{-1}, spans);
  const AnyValue is_kept = reshaped(positions, length) < 0;
  const AnyValue kept = graph.add(ops::ReduceSum{}, cast(is_kept, DType::i64));
  const AnyValue row =
      graph.add(ops::Compress{}, then(reshaped(spans, length), single(0)), then(is_kept, kept < 1));
  const Shape& shape = spans.shape();
  if (shape.has_rank())
    return shape.rank() == 1 ? row : graph.add(ops::Unsqueeze{iota(shape.rank() - 1)}, row);
  return reshaped(row, then(graph.add(ops::ShapeOf{0, -1}, spans), single(-1)));
}

Values string_normaliser(NodeImport& node) {
  const ValueTree& x = strings_input(node, 0);
  const auto action = node.get<std::string>("case_change_action", "NONE");
  require(action == "NONE" || action == "LOWER" || action == "UPPER",
          "case_change_action cannot be ", in_quotes(action));
  // Only these have their own mapping of single letters.
  const auto locale = node.get<std::string>("locale", "");
  if (locale.starts_with("tr") || locale.starts_with("az"))
    throw Unsupported(concat("the locale ", in_quotes(locale), " is not supported"));
  const bool is_case_sensitive = node.get("is_case_sensitive", false);
  const Datum words = stop_words(node, is_case_sensitive);
  const Shape shape = elements_of(x).shape();
  require(shape.admits({Dim()}) || shape.admits({1, Dim()}), "its input must be [n] or [1,n], not ",
          shape);

  const Case to = action == "NONE" ? Case::same : action == "LOWER" ? Case::lower : Case::upper;
  const ValueTree y = in_case(node, x, to);
  if (words.strings().empty()) return node.give({y});
  const ValueTree compared = is_case_sensitive   ? x
                             : to == Case::lower ? y
                                                 : in_case(node, x, Case::lower);
  const AnyValue positions =
      node.emit(ops::StringFind{}, leaves_of({compared, constant_strings(node.graph(), words)}))[0];
  return node.give({with_elements(y, without_found(node, elements_of(y), positions))});
}

/// The type through which numbers are read and written.
DType widest_like(DType dtype) {
  if (is_complex(dtype)) throw Unsupported("complex numbers cannot be cast to or from strings");
  if (dtype == DType::u64) return dtype;
  return is_integer(dtype) || dtype == DType::boolean ? DType::i64 : DType::f64;
}

/// An empty `to` means strings.
Values cast_with_strings(NodeImport& node, std::optional<DType> to) {
  const ValueTree x = array_input(node, 0);
  node.ignore("saturate");
  node.ignore("round_mode");
  if (to) {
    const Op read = Op(ops::StringToNumber{}).with_types({widest_like(*to)});
    if (is_strings(x)) node.tree(0) = node.emit(read, leaves_of({x}))[0];
    return cast_to(node, *to);
  }
  if (is_strings(x)) return node.give({x});
  // As an f64, an f32 would need more digits.
  const DType wide = widest_like(x.tensor.dtype());
  const DType written = wide == DType::f64 && x.tensor.dtype() != wide ? DType::f32 : wide;
  const Values parts = node.emit(ops::NumberToString{}, {cast(x.tensor, written)});
  return node.give({strings_tree(parts[0], parts[1])});
}

Values string_cast(NodeImport& node) {
  const auto code = node.get<std::int64_t>("to", 0);
  return cast_with_strings(
      node, code == string_code ? std::nullopt : std::optional(dtype_from_code(code)));
}

Values string_cast_like(NodeImport& node) {
  return cast_with_strings(node, sequence_of(array_input(node, 1)).dtype);
}

Values unique_strings(NodeImport& node) {
  const ValueTree& given = strings_input(node, 0);
  const ValueTree x = node.find("axis") ? given : flat_array(given);
  const ops::Unique op{node.get<std::int64_t>("axis", 0), node.get("sorted", true)};
  const Values parts = node.emit(op, node.emit(ops::StringRank{}, leaves_of({x})));
  const AnyValue spans = node.apply(ops::Gather{op.axis}, {elements_of(x), parts[1]});
  return node.give({with_elements(x, spans), parts[1], parts[2], parts[3]});
}

Values regex_full_match(NodeImport& node) {
  return node.emit(ops::RegexFullMatch{}, leaves_of({strings_input(node, 0)}), {{"pattern"}});
}

}  // namespace

std::vector<Mapping> strings() {
  return {{"StringConcat", string_concat, 20, &tree_import},
          {"StringSplit", string_split, 20},
          {"StringNormalizer", string_normaliser, 10},
          {"tensor(string).Equal", string_equal},
          {"tensor(string).Cast", string_cast},
          {"tensor(string).CastLike", string_cast_like},
          {"tensor(string).Unique", unique_strings}};
}

std::vector<Mapping> regex() { return {{"RegexFullMatch", regex_full_match, 20, &tree_import}}; }

}  // namespace tenon::detail::onnx
