#include "io/mxnet/node.hpp"

#include <tenon/ops/structural.hpp>

#include "io/mxnet/upgrade.hpp"
#include "op/attribute_text.hpp"
#include "op/attributes.hpp"

namespace tenon::detail::mxnet {

AnyValue NodeImport::input(int i) {
  require(i < input_count(), "it needs at least ", i + 1, " inputs, got ", input_count());
  inputs_read_ = std::max(inputs_read_, i + 1);
  return inputs_[i];
}

AnyValue NodeImport::input(int i, const Shape& shape) {
  const AnyValue value = input(i);
  graph_.refine(value.entry(), {{}, shape});
  return value;
}

Values NodeImport::inputs(int count) {
  input(count - 1);
  return {inputs_.begin(), inputs_.begin() + count};
}

Values NodeImport::variadic_inputs() {
  const std::int64_t declared = integer("num_args", input_count());
  require(declared == input_count(), "num_args is ", declared, ", but it has ", input_count(),
          " inputs");
  return inputs(std::max(input_count(), 1));
}

std::optional<AttributeValue> NodeImport::find_like(std::string_view key,
                                                    const AttributeValue& model) {
  const auto found = node_.attrs.find(std::string(key));
  if (found == node_.attrs.end()) return std::nullopt;
  read_.insert(found->first);
  if (found->second == "None") return std::nullopt;
  return within([&] { return concat("attribute ", key); },
                [&] { return parse_attribute(found->second, model); });
}

std::vector<std::optional<std::int64_t>> NodeImport::sparse_list(std::string_view key) {
  constexpr std::string_view none = "None";
  constexpr std::int64_t absent = std::numeric_limits<std::int64_t>::max();
  std::string text = find<std::string>(key).value_or("()");
  require(std::ranges::count(text, ',') <= max_rank, "attribute ", key, " is too long");
  for (std::size_t at = text.find(none); at != std::string::npos; at = text.find(none, at)) {
    text.replace(at, none.size(), std::to_string(absent));
  }
  const AttributeValue parsed =
      within([&] { return concat("attribute ", key); },
             [&] { return parse_attribute(text, std::vector<std::int64_t>()); });
  std::vector<std::optional<std::int64_t>> items;
  for (const std::int64_t item : std::get<std::vector<std::int64_t>>(parsed)) {
    items.push_back(item == absent ? std::nullopt : std::optional(item));
  }
  return items;
}

std::string_view NodeImport::choice(std::string_view key,
                                    std::initializer_list<std::string_view> choices) {
  const std::optional<std::string> given = find<std::string>(key);
  if (!given) return *choices.begin();
  if (const auto* found = std::ranges::find(choices, *given); found != choices.end()) return *found;
  throw Unsupported(concat(key, " is ", in_quotes(*given), ", not one of ", join(choices, ", ")));
}

std::optional<DType> NodeImport::dtype(std::string_view key) {
  // In the order of DType.
  constexpr std::string_view names[] = {"bool",     "int8",    "int16",  "int32",  "int64",
                                        "uint8",    "uint16",  "uint32", "uint64", "float16",
                                        "bfloat16", "float32", "float64"};
  const std::optional<std::string> name = find<std::string>(key);
  if (!name) return std::nullopt;
  const auto* found = std::ranges::find(names, *name);
  require(found != std::end(names), "there is no element type ", in_quotes(*name));
  return static_cast<DType>(found - std::begin(names));
}

Values NodeImport::emit(const Op& op, const Values& inputs) {
  return graph_.values(graph_.add_node(op, inputs, concat(node_.name, "/", op.name())));
}

AnyValue NodeImport::cast(AnyValue x, DType dtype) {
  return x.type().dtype == dtype ? x : apply(Op(ops::Cast{}).with_types({dtype}), {x});
}

AnyValue NodeImport::at_least_vector(AnyValue x) {
  // Broadcasting against [1] changes only a scalar, so it does not need the rank.
  return x.shape().has_rank() && x.shape().rank() > 0 ? x : apply(ops::Expand{{1}}, {x});
}

void NodeImport::check_all_read() const {
  for (const auto& [key, value] : node_.attrs) {
    if (read_.contains(key) || is_annotation(node_, key)) continue;
    throw Unsupported(concat("attribute ", in_quotes(key), " is not understood"));
  }
  if (!node_.subgraphs.empty()) throw Unsupported("its subgraphs are not understood");
  require(std::none_of(inputs_.begin() + inputs_read_, inputs_.end(),
                       [](AnyValue input) { return static_cast<bool>(input); }),
          "it takes ", inputs_read_, " inputs, got ", input_count());
}

Shape partial_shape(const Ints& sizes) {
  if (sizes.empty()) return Shape::unknown();
  Shape shape;
  for (const std::int64_t size : sizes) shape.push_back(size > 0 ? Dim(size) : Dim());
  return shape;
}

}  // namespace tenon::detail::mxnet
