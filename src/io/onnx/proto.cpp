#include "io/onnx/proto.hpp"

#include <cstring>

#include "core/limits.hpp"
#include "io/onnx/tensor.hpp"
#include "io/onnx/wire.hpp"
#include "io/tensor_bytes.hpp"
#include "op/attributes.hpp"

namespace tenon::detail::onnx {
namespace {

/// How deep a graph lies within others.
struct Depth {
  const Limits& limits;
  int level = 0;
};

GraphProto decode_graph(std::string_view message, const Depth& depth);

/// Converters write a field for each element of a list, and a forest has millions. So this takes
/// all the `floats` or `ints` that come next in an attribute, several times as fast as field by
/// field.
void take_list(std::string_view& rest, std::string& reals, std::vector<std::int64_t>& integers) {
  // The keys of field 7 with 32 bits, and of field 8 with a varint.
  constexpr char float_key = 7 * 8 + 5;
  constexpr char integer_key = 8 * 8;
  std::size_t count = 0;
  while (5 * count + 5 <= rest.size() && rest[5 * count] == float_key) ++count;
  std::size_t at = reals.size();
  reals.resize(at + 4 * count);
  for (; at < reals.size(); at += 4, rest.remove_prefix(5)) std::memcpy(&reals[at], &rest[1], 4);
  // Most are short. The others are left to the caller.
  while (rest.size() >= 3 && rest[0] == integer_key) {
    const auto low = static_cast<unsigned char>(rest[1]);
    const auto high = static_cast<unsigned char>(low < 128 ? 0 : rest[2]);
    if (high >= 128) return;
    integers.push_back(low % 128 + 128 * high);
    rest.remove_prefix(low < 128 ? 2 : 3);
  }
}

void add_attribute(Attributes& attributes, std::string_view message, const Depth& depth) {
  enum : std::uint8_t {
    name_field = 1,
    f = 2,
    i = 3,
    s = 4,
    t = 5,
    g = 6,
    floats = 7,
    ints = 8,
    strings = 9,
    tp = 14,
    type = 20,
    ref_attr_name = 21
  };
  // The code of each type is one less than the number of its field.
  std::int64_t held = 0;
  std::string reals;
  std::vector<std::int64_t> integers;
  std::string_view name;
  std::string_view bytes;
  AttributeProto attribute;
  while (!message.empty()) {
    const Field field = take_field(message);
    const unsigned number = field.number();
    if (number == name_field) name = field.bytes();
    if (number == ref_attr_name) attribute.reference = field.bytes();
    if (number == strings) attribute.texts.push_back(field.bytes());
    if (number == tp) attribute.type = field.bytes();
    if (number == type) held = checked_add(field.integer(), 1);
    if (number < f || number > ints) continue;
    if (held == 0) held = number;
    if (number == f || number == floats) field.append_to(reals);
    if (number == i || number == ints) field.append_to(integers);
    if (number >= s && number <= g) bytes = field.bytes();
    take_list(message, reals, integers);
  }
  require(!attributes.contains(name), "a node has two attributes named ", in_quotes(name));
  auto numbers = tensor_from_bytes(DType::f32, {std::ssize(reals) / 4}, reals).to_vector<double>();

  switch (held) {
    case f: attribute.plain = numbers.empty() ? 0.0 : numbers.back(); break;
    case i: attribute.plain = integers.empty() ? std::int64_t{0} : integers.back(); break;
    case s: attribute.plain = std::string(bytes); break;
    case t: attribute.tensor = bytes; break;
    case g:
      attribute.graph =
          std::make_shared<GraphProto>(decode_graph(bytes, {depth.limits, depth.level + 1}));
      break;
    case floats: attribute.plain = std::move(numbers); break;
    case ints: attribute.plain = std::move(integers); break;
    default: break;
  }
  attributes[name] = std::move(attribute);
}

NodeProto decode_node(std::string_view message, const Depth& depth) {
  enum : std::uint8_t {
    input = 1,
    output = 2,
    name = 3,
    op_type = 4,
    attribute = 5,
    domain = 7,
    overload = 8
  };
  NodeProto node;
  for_each_field(message, [&](const Field& field) {
    switch (field.number()) {
      case input: node.inputs.push_back(field.bytes()); break;
      case output: node.outputs.push_back(field.bytes()); break;
      case name: node.name = field.bytes(); break;
      case op_type: node.op = field.bytes(); break;
      case domain: node.domain = canonical_domain(field.bytes()); break;
      case overload: node.overload = field.bytes(); break;
      case attribute: add_attribute(node.attributes, field.bytes(), depth); break;
      default: break;
    }
  });
  if (node.name.empty() && !node.outputs.empty()) node.name = node.outputs[0];
  return node;
}

GraphProto decode_graph(std::string_view message, const Depth& depth) {
  enum : std::uint8_t { node = 1, initializer = 5, input = 11, output = 12, sparse = 15 };
  check_limit(depth.limits, &Limits::nesting, depth.level);
  GraphProto graph;
  for_each_field(message, [&](const Field& field) {
    const auto info = [&] {
      return ValueInfo{bytes_at(field.bytes(), 1), bytes_at(field.bytes(), 2)};
    };
    switch (field.number()) {
      case node: graph.nodes.push_back(decode_node(field.bytes(), depth)); break;
      case initializer: graph.initialisers.push_back(field.bytes()); break;
      case input: graph.inputs.push_back(info()); break;
      case output: graph.outputs.push_back(info()); break;
      case sparse: graph.sparse_initialisers.push_back(field.bytes()); break;
      default: break;
    }
  });
  return graph;
}

/// Takes the version from an `OperatorSetIdProto`, if that is of the `wanted` domain.
void read_opset(std::string_view message, std::int64_t& opset, std::string_view wanted = "") {
  enum : std::uint8_t { domain = 1, version = 2 };
  if (canonical_domain(bytes_at(message, domain)) != wanted) return;
  for_each_field(message, [&](const Field& field) {
    if (field.number() == version) opset = field.integer();
  });
}

void add_function(ModelProto& model, std::string_view message, const Limits& limits) {
  enum : std::uint8_t {
    name = 1,
    input = 4,
    output = 5,
    attribute = 6,
    node = 7,
    opset_import = 9,
    domain = 10,
    attribute_proto = 11,
    overload = 13
  };
  const auto [entry, is_new] =
      model.functions.try_emplace({canonical_domain(bytes_at(message, domain)),
                                   bytes_at(message, name), bytes_at(message, overload)});
  require(is_new, "it has two functions named ", in_quotes(bytes_at(message, name)));
  FunctionProto& function = entry->second;
  function.opset = model.opset;
  for_each_field(message, [&](const Field& field) {
    switch (field.number()) {
      case input: function.body.inputs.push_back({field.bytes(), {}}); break;
      case output: function.body.outputs.push_back({field.bytes(), {}}); break;
      case attribute: function.parameters.insert(field.bytes()); break;
      case node: function.body.nodes.push_back(decode_node(field.bytes(), {limits})); break;
      case opset_import: read_opset(field.bytes(), function.opset); break;
      case attribute_proto: add_attribute(function.defaults, field.bytes(), {limits}); break;
      default: break;
    }
  });
}

Dim decode_dim(std::string_view message) {
  enum : std::uint8_t { value = 1, param = 2 };
  Dim dim;
  for_each_field(message, [&](const Field& field) {
    // Some exporters write -1 for a size that varies.
    if (field.number() == value && field.integer() >= 0) dim = field.integer();
    if (field.number() == param) dim = std::string(field.bytes());
  });
  return dim;
}

}  // namespace

Shape decode_shape(std::string_view message) {
  enum : std::uint8_t { shape = 2, dim = 1 };
  Shape sizes = Shape::unknown();
  for_each_field(message, [&](const Field& field) {
    if (field.number() != shape) return;
    sizes = Shape();
    for_each_field(field.bytes(), [&](const Field& axis) {
      if (axis.number() == dim) sizes.push_back(decode_dim(axis.bytes()));
    });
  });
  return sizes;
}

TensorType decode_type(std::string_view message) {
  enum : std::uint8_t { tensor_type = 1, elem_type = 1 };
  const std::string_view tensor = bytes_at(message, tensor_type);
  if (tensor.empty() && !message.empty()) {
    throw Unsupported("sequences, maps and optionals need onnx_ops::sequences");
  }
  TensorType type{.shape = decode_shape(tensor)};
  for_each_field(tensor, [&](const Field& field) {
    if (field.number() == elem_type) type.dtype = dtype_from_code(field.integer());
  });
  return type;
}

ModelProto decode_model(std::string_view bytes, const Limits& limits) {
  enum : std::uint8_t { ir_version = 1, graph = 7, opset_import = 8, functions = 25 };
  ModelProto model;
  bool has_graph = false;
  bool has_imports = false;
  for_each_field(bytes, [&](const Field& field) {
    if (field.number() == graph) {
      model.graph = decode_graph(field.bytes(), {limits});
      has_graph = true;
    } else if (field.number() == opset_import) {
      has_imports = true;
      read_opset(field.bytes(), model.opset);
      read_opset(field.bytes(), model.ml_opset, "ai.onnx.ml");
    } else if (field.number() == ir_version) {
      model.ir_version = field.integer();
    }
  });
  require(has_graph && has_imports, "it is truncated or not an ONNX model: it has no ",
          has_graph ? "opset" : "graph");
  for_each_field(bytes, [&](const Field& field) {
    if (field.number() == functions) add_function(model, field.bytes(), limits);
  });
  return model;
}

}  // namespace tenon::detail::onnx
