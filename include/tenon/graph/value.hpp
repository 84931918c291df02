#pragma once

/// The handles that a graph's builder takes and returns:
///
///     Value<float> x = g.input<float>("x", {3});  // The compiler checks its type.
///     AnyValue y = g.input("y", {dtype, {3}});    // Adding a node checks its type.

#include <tenon/graph/node.hpp>

namespace tenon {

template <Element T>
class Value;

/// A tensor in a graph under construction, whose element type the compiler does not know.
/// It follows the graph if that is moved, and throws once it is destroyed or assigned to, as in
/// `g = infer(g)`. The default is no value, which leaves an optional input out.
class AnyValue {
 public:
  AnyValue() = default;

  explicit operator bool() const { return graph_ != nullptr; }
  Graph& graph() const;
  Entry entry() const { return entry_; }
  const Node& node() const;

  const TensorType& type() const { return node().outputs[entry_.index]; }
  const Shape& shape() const { return type().shape; }
  /// Throws if the dtype is not known.
  DType dtype() const { return type().element(); }

  /// Returns the same value with its element type stated. Throws unless that is `T`.
  template <Element T>
  Value<T> as() const {
    require(dtype() == dtype_of<T>, node(), " gives ", dtype(), ", not ", dtype_of<T>);
    return Value<T>(*this);
  }

  /// Picks positions of the first axis, as `ops::Gather` does. A negative one counts from the end.
  AnyValue operator[](const AnyValue& positions) const;
  AnyValue operator[](std::int64_t position) const;

  /// Renames the node that computes it, as if it had been added under this name.
  AnyValue named(const std::string& name) const;

 private:
  friend class Graph;
  AnyValue(std::shared_ptr<Graph*> graph, Entry entry) : graph_(std::move(graph)), entry_(entry) {}

  std::shared_ptr<Graph*> graph_;
  Entry entry_;
};

/// A tensor of `T` in a graph under construction.
template <Element T>
class Value : public AnyValue {
 public:
  Value() = default;

  Value operator[](const AnyValue& positions) const {
    return Value(AnyValue::operator[](positions));
  }
  Value operator[](std::int64_t position) const { return Value(AnyValue::operator[](position)); }

  Value named(const std::string& name) const { return Value(AnyValue::named(name)); }

 private:
  friend class AnyValue;
  explicit Value(const AnyValue& value) : AnyValue(value) {}
};

}  // namespace tenon
