#pragma once

#include <tenon/graph/node.hpp>

namespace tenon {

namespace detail {
struct GraphState;
}

template <Element T>
class Value;

/// A tensor in a graph under construction, whose element type the compiler does not know.
/// It stays valid while the graph lives, even if that is moved. The default is no value, which
/// leaves an optional input out.
class AnyValue {
 public:
  AnyValue() = default;

  explicit operator bool() const { return state_ != nullptr; }
  Graph& graph() const;
  Entry entry() const { return entry_; }
  const Node& node() const;

  const TensorType& type() const { return node().outputs[entry_.index]; }
  const Shape& shape() const { return type().shape; }
  /// Throws if it is not known.
  DType dtype() const { return type().element(); }

  /// Throws unless it holds `T`.
  template <Element T>
  Value<T> as() const {
    require(dtype() == dtype_of<T>, node(), " gives ", dtype(), ", not ", dtype_of<T>);
    return Value<T>(*this);
  }

  /// Renames the node that computes it.
  AnyValue named(std::string name) const;

 private:
  friend class Graph;
  AnyValue(detail::GraphState* state, Entry entry) : state_(state), entry_(entry) {}

  detail::GraphState* state_ = nullptr;
  Entry entry_;
};

/// A tensor of `T` in a graph under construction.
template <Element T>
class Value : public AnyValue {
 public:
  Value() = default;

  Value named(std::string name) const { return Value(AnyValue::named(std::move(name))); }

 private:
  friend class AnyValue;
  explicit Value(AnyValue value) : AnyValue(value) {}
};

}  // namespace tenon
