#include "io/onnx/node.hpp"

#include "io/onnx/tensor.hpp"
#include "op/attributes.hpp"

namespace tenon::detail::onnx {

namespace {

const AnyValue& tensor_of(const ValueTree& value, const char* role, std::size_t i) {
  if (value.kind != ValueTree::Kind::tensor)
    throw Unsupported(concat(role, i, " is not a tensor of numbers"));
  return value.tensor;
}

}  // namespace

std::vector<AnyValue> leaves_of(const Trees& trees) {
  std::vector<AnyValue> leaves;
  for (const ValueTree& tree : trees)
    for_each_leaf(tree, [&](const AnyValue& leaf) { leaves.push_back(leaf); });
  return leaves;
}

std::string argument_name(const GraphProto& proto, std::size_t i) {
  return i < proto.inputs.size() ? std::string(proto.inputs[i].name) : concat("#", i);
}

AnyValue NodeImport::optional_input(int i) {
  read_inputs_.insert(i);
  return i >= 0 && i < input_count() ? tensor_of(inputs_[i], "input ", i) : AnyValue();
}

AnyValue NodeImport::value_named(std::string_view name) const {
  const ValueTree value = around_.look_up(name);
  require(value.kind == ValueTree::Kind::tensor, in_quotes(name), " is not a tensor of numbers");
  return value.tensor;
}

ValueTree& NodeImport::tree(int i) {
  read_inputs_.insert(i);
  require(i < input_count() && static_cast<bool>(inputs_[i]), "input ", i, " is missing");
  return inputs_[i];
}

Trees NodeImport::results(const Values& returned) {
  for (const AnyValue& tensor : returned) results_.emplace_back(tensor);
  return std::move(results_);
}

const AttributeProto* NodeImport::attribute(std::string_view name) {
  const auto found = proto_.attributes.find(name);
  if (found == proto_.attributes.end()) return nullptr;
  read_.insert(found->first);
  return &found->second;
}

Subgraph NodeImport::import_nested(const GraphProto& proto,
                                   const std::vector<TensorType>& inputs) const {
  Graph nested(graph().registry());
  Trees arguments;
  for (const TensorType& type : inputs)
    arguments.emplace_back(nested.input(argument_name(proto, arguments.size()), type));
  const Trees results = import_into(nested, proto, arguments);
  for (std::size_t i = 0; i < results.size(); ++i)
    nested.output(std::string(proto.outputs[i].name),
                  tensor_of(results[i], "its subgraph's output ", i));
  return std::make_shared<const Graph>(std::move(nested));
}

AnyValue NodeImport::input(int i) {
  const AnyValue value = optional_input(i);
  require(static_cast<bool>(value), "input ", i, " is missing");
  return value;
}

NodeImport::Values NodeImport::inputs(int count) {
  Values values;
  for (int i = 0; i < std::min(count, input_count()); ++i) values.push_back(optional_input(i));
  return values;
}

std::optional<AttributeValue> NodeImport::find(std::string_view attribute) {
  const AttributeProto* found = this->attribute(attribute);
  if (found == nullptr) return std::nullopt;
  const AttributeProto& held = *found;
  if (held.plain) return held.plain;
  if (held.tensor) return decode_tensor(*held.tensor, around_.files);
  if (held.graph) return import_nested(*held.graph, {});
  throw Unsupported(
      concat("attribute ", in_quotes(attribute), " is of a kind that is not supported"));
}

const GraphProto& NodeImport::nested(std::string_view attribute) {
  read_.insert(attribute);
  check_all_read();
  const auto found = proto_.attributes.find(attribute);
  require(found != proto_.attributes.end() && found->second.graph, "it has no ", attribute);
  return *found->second.graph;
}

std::vector<std::string_view> NodeImport::texts(std::string_view attribute) {
  const auto found = proto_.attributes.find(attribute);
  if (found == proto_.attributes.end() || found->second.texts.empty()) return {};
  read_.insert(found->first);
  return found->second.texts;
}

AttributeValue NodeImport::get_like(std::string_view attribute, const AttributeValue& fallback) {
  const std::optional<AttributeValue> value = find(attribute);
  if (!value) return fallback;
  return within([&] { return concat("attribute ", attribute); },
                [&] { return coerce(*value, fallback); });
}

void NodeImport::support_only(std::string_view attribute, const AttributeValue& value) {
  const AttributeValue given = get_like(attribute, value);
  if (given != value) throw Unsupported(concat(attribute, " = ", given, " is not supported"));
}

NodeImport::Values NodeImport::emit(Op op, Values ports, std::initializer_list<Source> sources) {
  std::map<std::string_view, AnyValue> computed;
  for (const Source& source : sources) {
    if (const std::optional<AttributeValue> value = find(source.attribute)) {
      op = op.with(source.field, *value);
    } else if (const AnyValue input = optional_input(source.input); constant_of(input) != nullptr) {
      op = op.with(source.field, *constant_of(input));
    } else if (input) {
      op = op.deferring(source.field);
      computed[source.field] = input;
    }
  }
  for (const std::string_view field : op.deferred()) {
    // The caller has already put among the ports what it deferred itself.
    if (computed.contains(field)) ports.push_back(computed[field]);
  }
  // First, since what was not understood is the likeliest cause of any error in typing the node.
  check_all_read();
  return graph().values(graph().add_node(op, ports, std::string(proto_.name)));
}

AnyValue NodeImport::apply(const Op& op, const Values& ports) {
  return graph().value({graph().add_node(op, ports, part_name(op.name()))});
}

void NodeImport::check_all_read() const {
  for (const auto& [name, attribute] : proto_.attributes) {
    if (read_.contains(name)) continue;
    throw Unsupported(concat("attribute ", in_quotes(name), " is not understood"));
  }
  for (int i = 0; i < input_count(); ++i) {
    if (inputs_[i] && !read_inputs_.contains(i)) {
      throw Unsupported(concat("input ", i, " is not understood"));
    }
  }
}

NodeImport::Values convert_directly(const Op& op, NodeImport& node) {
  Op filled = op;
  for (const std::string_view name : op.attribute_names()) {
    if (const auto value = node.find(name)) filled = filled.with(name, *value);
  }
  return node.emit(filled, node.inputs(node.input_count()));
}

}  // namespace tenon::detail::onnx
