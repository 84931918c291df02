#pragma once

/// The parts of an ONNX model that Tenon reads. Text and tensors are views of the file's bytes.

#include <array>
#include <map>
#include <memory>
#include <set>
#include <vector>

#include <tenon/core/limits.hpp>
#include <tenon/op/attributes.hpp>

namespace tenon::detail::onnx {

inline std::string_view canonical_domain(std::string_view domain) {
  return domain == "ai.onnx" ? "" : domain;
}

/// As a Mapping is named.
inline std::string qualified_name(std::string_view domain, std::string_view op) {
  return domain.empty() ? std::string(op) : concat(domain, ".", op);
}

struct GraphProto;

struct AttributeProto {
  /// Numbers, text or a list of numbers. If it is none of them, one of the others is set, or it is
  /// of a kind that no operator of Tenon's takes.
  std::optional<AttributeValue> plain;
  std::optional<std::string_view> tensor;
  /// A `TypeProto`.
  std::string_view type;
  std::vector<std::string_view> texts;
  std::shared_ptr<const GraphProto> graph;
  /// Within a function: the attribute of the call that gives the value.
  std::string_view reference;
};

using Attributes = std::map<std::string_view, AttributeProto>;

struct NodeProto {
  std::string_view name;
  std::string_view op;
  /// Empty for the default one, however the file spells it.
  std::string_view domain;
  /// Tells apart functions of one name.
  std::string_view overload;
  std::vector<std::string_view> inputs;
  std::vector<std::string_view> outputs;
  Attributes attributes;
};

struct ValueInfo {
  std::string_view name;
  /// A `TypeProto`, for `decode_type`.
  std::string_view type;
};

struct GraphProto {
  std::vector<NodeProto> nodes;
  std::vector<std::string_view> initialisers;
  std::vector<std::string_view> sparse_initialisers;
  std::vector<ValueInfo> inputs;
  std::vector<ValueInfo> outputs;
};

struct FunctionProto {
  /// Its inputs and outputs have no types.
  GraphProto body;
  /// The attributes that have no default.
  std::set<std::string_view> parameters;
  Attributes defaults;
  std::int64_t opset = 0;
};

/// By domain, name and overload.
using Functions = std::map<std::array<std::string_view, 3>, FunctionProto>;

struct ModelProto {
  std::int64_t ir_version = 0;
  GraphProto graph;
  Functions functions;
  /// Of the default domain; 0 if the model does not import it.
  std::int64_t opset = 0;
  /// Likewise, of `ai.onnx.ml`.
  std::int64_t ml_opset = 0;

  /// Whether an initialiser that is also listed as an input is a default, which a caller may
  /// override. Before version 4 every initialiser had to be listed, so there it means nothing.
  bool has_defaults() const { return ir_version >= 4; }
};

ModelProto decode_model(std::string_view bytes, const Limits& limits);
/// Of a `TypeProto` that is a tensor of numbers.
TensorType decode_type(std::string_view message);
/// Of a `TypeProto.Tensor`.
Shape decode_shape(std::string_view message);

}  // namespace tenon::detail::onnx
