#pragma once

#include "io/symbol/symbol.hpp"

namespace tenon::detail::mxnet {

/// One MXNet node while it is converted. It remembers what the conversion has looked at, so that
/// nothing is silently ignored.
class NodeImport {
 public:
  using Values = std::vector<AnyValue>;

  /// A label among the inputs is an empty value.
  NodeImport(const SymbolNode& node, Values inputs, Graph& graph, bool has_open_sizes)
      : node_(node), inputs_(std::move(inputs)), graph_(graph), has_open_sizes_(has_open_sizes) {}

  Graph& graph() const { return graph_; }
  /// Whether the model has constants of a size that MXNet would infer, such as a first state's
  /// batch. Here that size is 1, so the operands of elementwise operators must broadcast.
  bool has_open_sizes() const { return has_open_sizes_; }

  int input_count() const { return static_cast<int>(inputs_.size()); }
  AnyValue input(int i);
  /// The same, with what the node's attributes tell of its shape.
  AnyValue input(int i, const Shape& shape);
  Values inputs(int count);
  /// All that it has, which `num_args` may confirm.
  Values variadic_inputs();

  /// `T` is an alternative of AttributeValue, or Ints. `None` counts as absent.
  template <class T>
  std::optional<T> find(std::string_view key) {
    if constexpr (std::is_same_v<T, Ints>) {
      const auto list = find<std::vector<std::int64_t>>(key);
      return list ? std::optional(Ints::from(*list)) : std::nullopt;
    } else {
      const std::optional<AttributeValue> value = find_like(key, T{});
      return value ? std::optional(std::get<T>(*value)) : std::nullopt;
    }
  }
  template <class T>
  T required(std::string_view key) {
    const std::optional<T> value = find<T>(key);
    if (!value) fail("attribute ", key, " is missing");
    return *value;
  }
  bool flag(std::string_view key, bool fallback = false) {
    return find<bool>(key).value_or(fallback);
  }
  std::int64_t integer(std::string_view key, std::int64_t fallback) {
    return find<std::int64_t>(key).value_or(fallback);
  }
  float real(std::string_view key, float fallback) {
    return static_cast<float>(find<double>(key).value_or(fallback));
  }
  Ints list(std::string_view key) { return find<Ints>(key).value_or(Ints()); }
  /// A list in which `None` may stand for some items.
  std::vector<std::optional<std::int64_t>> sparse_list(std::string_view key);
  /// One of `choices`, of which the first is the default.
  std::string_view choice(std::string_view key, std::initializer_list<std::string_view> choices);
  std::optional<DType> dtype(std::string_view key);

  /// For what cannot change the results of inference.
  void ignore(std::initializer_list<std::string_view> keys) { read_.insert(keys); }

  /// Adds `op`, under a name within the node's.
  Values emit(const Op& op, const Values& inputs);
  AnyValue apply(const Op& op, const Values& inputs) { return emit(op, inputs)[0]; }
  AnyValue cast(AnyValue x, DType dtype);
  /// MXNet has no scalars: what loses its last axis gets the shape [1].
  AnyValue at_least_vector(AnyValue x);

  /// Throws if an attribute or input was never looked at.
  void check_all_read() const;

 private:
  std::optional<AttributeValue> find_like(std::string_view key, const AttributeValue& model);

  const SymbolNode& node_;
  Values inputs_;
  Graph& graph_;
  bool has_open_sizes_;
  std::set<std::string_view> read_{"workspace", "cudnn_tune", "cudnn_off"};
  int inputs_read_ = 0;
};

using Values = NodeImport::Values;
using InputNames = List<std::string_view, 5>;

struct Mapping {
  std::string_view name;
  /// It may leave out the last outputs; reading one of those is refused.
  Values (*convert)(NodeImport&);
  /// As MXNet calls them. One called `label` serves only training, and is not imported.
  InputNames inputs{"data"};
};

using MappingTable = std::map<std::string_view, Mapping>;

/// The conversion of an operator without attributes.
template <class D>
Values direct(NodeImport& node) {
  return node.emit(D{}, node.inputs(D::sig.inputs.size()));
}

/// MXNet writes 0 or -1 for a size that it does not know, and no sizes for an unknown rank.
Shape partial_shape(const Ints& sizes);

/// Applies `reduction`, such as ReduceSum, to all axes of `x` but those that are `kept`.
AnyValue reduce_all_but(NodeImport& node, const Op& reduction, AnyValue x, const Ints& kept);

}  // namespace tenon::detail::mxnet
