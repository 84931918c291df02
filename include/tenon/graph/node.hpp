#pragma once

#include <compare>
#include <string>
#include <vector>

#include <tenon/op/record.hpp>

namespace tenon {

/// Nodes are numbered from 0 in the order they were added.
using NodeId = int;

/// One output of a node. The default stands for an optional input that was left out.
struct Entry {
  NodeId node = -1;
  int index = 0;
  /// As a node's input from a variable: how many writes have been made to it, counting the node's.
  int version = 0;

  explicit operator bool() const { return node >= 0; }
  friend auto operator<=>(const Entry&, const Entry&) = default;
};

// The three leaves. `Graph` has a function that adds each.

struct Input {
  static constexpr auto sig = signature(
      {.name = "Input", .outputs = {"value: any"}, .doc = "A tensor that each run is given."});
};

struct Constant {
  static constexpr auto sig =
      signature({.name = "Constant", .outputs = {"value: any"}, .doc = "A fixed tensor."});
  Tensor value{};
  static constexpr auto attrs = fields(field("value", &Constant::value));

  void infer(Inference& types) const;
};

struct Variable {
  static constexpr auto sig =
      signature({.name = "Variable",
                 .outputs = {"value: any"},
                 .doc = "A tensor that nodes may write, and that a context keeps between runs."});
  Tensor initial{};
  static constexpr auto attrs =
      fields(field("initial", &Variable::initial, {.doc = "Zeros, if there is none."}));

  void infer(Inference& types) const;
};

/// `Graph::reorder` adds these.
struct Reorder {
  static constexpr auto sig = signature(
      {.name = "Reorder",
       .types = {"T: any"},
       .inputs = {"x: T"},
       .outputs = {"y: T"},
       .doc = "The same tensor in another layout. Going to NC from more axes flattens them."});
  std::string from{};
  std::string to{};
  static constexpr auto attrs = fields(field("from", &Reorder::from), field("to", &Reorder::to));

  PortLayouts layouts(const Ports& ports, std::span<const Layout> previous) const;
  AnyValue compose(AnyValue x) const;
};

struct Node {
  Op op;
  std::string name;
  std::vector<Entry> inputs{};
  std::vector<TensorType> outputs{};
  /// The sources of its control edges: nodes that must run first.
  std::vector<NodeId> after{};
  /// Notes for passes and tools. They do not change what the node computes.
  Dictionary annotations{};
  /// Its position among the back ends given to `lower`.
  int device = 0;
  /// It is computed from constants alone, so folding will remove it.
  bool is_constant = false;

  bool is_leaf() const { return op.is<Input>() || op.is<Constant>() || op.is<Variable>(); }
  /// The inputs that belong to ports. Any others supply deferred attributes.
  int port_count() const { return static_cast<int>(inputs.size()) - op.deferred_count(); }
  Port::Access access(int input) const {
    return input < port_count() ? op.sig().input(input).access : Port::Access::read;
  }
  /// It mutates a variable, is impure or holds a node that is, so it runs even if nothing reads it.
  bool has_effects() const;
};

/// As messages name it: `Conv "stem/conv1"`.
std::string to_string(const Node& node);

}  // namespace tenon

template <>
struct std::hash<tenon::Entry> {
  std::size_t operator()(const tenon::Entry& entry) const {
    return std::hash<tenon::List<int, 3>>{}({entry.node, entry.index, entry.version});
  }
};
