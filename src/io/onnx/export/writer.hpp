#pragma once

/// Builds the messages of an ONNX model. Values are known by their names.

#include <filesystem>
#include <map>
#include <variant>

#include <tenon/graph/graph.hpp>

namespace tenon::detail::onnx {

using Names = std::vector<std::string>;

/// An encoded `GraphProto`.
struct GraphMessage {
  std::string bytes;
};
using Attribute =
    std::variant<std::int64_t, float, std::string, std::vector<std::int64_t>, GraphMessage>;
using Attributes = std::map<std::string_view, Attribute>;

/// What all the graphs of one model share: names, and the initialisers.
class ModelWriter {
 public:
  /// `wish`, with a number if that is taken.
  std::string fresh_name(const std::string& wish);
  std::string constant(const Tensor& value, const std::string& wish = "constant");
  void need_opset(std::int64_t opset) { opset_ = std::max(opset_, opset); }
  /// ONNX's code, noting the opset that it needs.
  std::int64_t code_of(DType dtype);

  /// Weights too large for one message go to a second file beside it.
  void save(const std::filesystem::path& file, GraphMessage graph) const;

 private:
  std::map<std::string, int> taken_;
  std::vector<std::pair<std::string, Tensor>> initialisers_;
  std::int64_t opset_ = 21;
};

class GraphWriter {
 public:
  explicit GraphWriter(ModelWriter& model) : model_(model) {}

  ModelWriter& model() const { return model_; }
  /// The nodes and values that follow are named after this.
  void name_after(std::string name) { stem_ = std::move(name); }

  void add_named(std::string_view op, const Names& inputs, const Names& outputs,
                 const Attributes& attributes = {});
  Names add_several(std::string_view op, Names inputs, int outputs,
                    const Attributes& attributes = {});
  std::string add(std::string_view op, const Names& inputs, const Attributes& attributes = {}) {
    return add_several(op, inputs, 1, attributes)[0];
  }
  std::string cast(const std::string& x, DType to);
  std::string list(const Ints& values);

  void input(const std::string& name, const TensorType& type);
  void output(const std::string& name, const TensorType& type);
  GraphMessage finish(std::string_view name) &&;

 private:
  void declare(unsigned field, const std::string& name, const TensorType& type);

  ModelWriter& model_;
  std::string stem_;
  std::string message_;
};

}  // namespace tenon::detail::onnx
