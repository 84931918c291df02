#pragma once

/// Builds the messages of an ONNX model. Values are known by their names.

#include <filesystem>
#include <map>
#include <set>
#include <variant>

#include <tenon/graph/graph.hpp>
#include <tenon/io/metadata.hpp>
#include <tenon/io/save_options.hpp>

namespace tenon::detail::onnx {

using Names = std::vector<std::string>;

/// An encoded `GraphProto`.
struct GraphMessage {
  std::string bytes;
};
using Attribute = std::variant<std::int64_t, float, std::string, std::vector<std::int64_t>,
                               GraphMessage, std::vector<float>, Tensor>;
using Attributes = std::map<std::string_view, Attribute>;

inline Attribute flag(bool value) { return std::int64_t{value ? 1 : 0}; }
inline Attribute integer_list(const Ints& list) { return std::vector(list.begin(), list.end()); }

/// What all the graphs of one model share: names, and the initialisers.
class ModelWriter {
 public:
  /// `wish`, with a number if that is taken.
  std::string fresh_name(const std::string& wish);
  std::string constant(const Tensor& value, const std::string& wish = "constant");
  /// The initialiser of this name, or null if the name is that of a computed value.
  const Tensor* find_constant(const std::string& name) const;
  void need_opset(std::int64_t opset) { opset_ = std::max(opset_, opset); }
  void need_domain(std::string_view domain) { domains_.emplace(domain); }
  /// ONNX's code, noting the opset that it needs.
  std::int64_t code_of(DType dtype);

  /// Adds an initialiser under the name of an input.
  void set_default(const std::string& input, const Tensor& value);

  /// Weights too large for one message go to a second file beside it. A message holds 2 GB, and the
  /// graph needs some of that.
  void save(const std::filesystem::path& file, GraphMessage graph, const Metadata& metadata,
            const SaveOptions& options,
            std::int64_t most_inner_bytes = std::int64_t{1900} << 20) const;

 private:
  std::map<std::string, int> taken_;
  std::vector<std::pair<std::string, Tensor>> initialisers_;
  std::map<std::string, Tensor> constants_by_name_;
  /// The branches of a model often share weights, which are written only once.
  std::map<const std::byte*, std::string> names_by_address_;
  std::int64_t opset_ = 21;
  /// Beside the default one.
  std::set<std::string> domains_;
};

class GraphWriter {
 public:
  explicit GraphWriter(ModelWriter& model) : model_(model) {}

  ModelWriter& model() const { return model_; }
  /// The nodes and values that follow are named after this.
  void name_after(std::string name) { stem_ = std::move(name); }

  /// `op` may start with a domain, as in `com.microsoft.MatMulNBits`.
  void add_named(std::string_view op, const Names& inputs, const Names& outputs,
                 const Attributes& attributes = {});
  Names add_several(std::string_view op, Names inputs, int outputs,
                    const Attributes& attributes = {});
  std::string add(std::string_view op, const Names& inputs, const Attributes& attributes = {}) {
    return add_several(op, inputs, 1, attributes)[0];
  }
  std::string cast(const std::string& x, DType to);
  /// Gives the value `x` a second name, as a graph's outputs need.
  void alias(const std::string& x, std::optional<DType> dtype, const std::string& name);
  /// A constant vector of i64.
  std::string list(std::span<const std::int64_t> values);
  std::string list(std::initializer_list<std::int64_t> values) { return list(std::span(values)); }
  /// A constant scalar.
  std::string number(DType dtype, double value) {
    return model_.constant(Tensor::full(dtype, {}, value));
  }

  void input(const std::string& name, const TensorType& type, const std::string& description = {});
  void output(const std::string& name, const TensorType& type, const std::string& description = {});
  GraphMessage finish(std::string_view name) &&;

 private:
  void declare(unsigned field, const std::string& name, const TensorType& type,
               const std::string& description);

  ModelWriter& model_;
  std::string stem_;
  std::string message_;
};

}  // namespace tenon::detail::onnx
