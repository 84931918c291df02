#pragma once

/// What a graph is made of: nodes, the entries that connect them, and the four operators that
/// `Graph` adds by itself.

#include <compare>
#include <string>
#include <vector>

#include <tenon/op/record.hpp>

namespace tenon {

/// Nodes are numbered from 0 in the order they were added.
using NodeId = int;

/// Refers to one output of a node. The default stands for an optional input that was left out.
struct Entry {
  NodeId node = -1;
  int index = 0;
  /// Where a node reads or writes a variable, this counts the writes to it so far, including the
  /// node's own. It is 0 everywhere else.
  int version = 0;

  explicit operator bool() const { return node >= 0; }
  friend auto operator<=>(const Entry&, const Entry&) = default;
};

// A leaf is a node without inputs, of one of these three kinds. `Graph` has a function for each.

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

/// `Graph::reorder` adds this operator to convert between layouts.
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

namespace detail {

// These four are built in too, although the graph needs them outside `tenon::ops`.
// clang-format off
template <> inline constexpr bool is_builtin<Input> = true;
template <> inline constexpr bool is_builtin<Constant> = true;
template <> inline constexpr bool is_builtin<Variable> = true;
template <> inline constexpr bool is_builtin<Reorder> = true;
// clang-format on

}  // namespace detail

/// One application of an operator in a graph.
struct Node {
  Op op;
  std::string name;
  std::vector<Entry> inputs{};
  std::vector<TensorType> outputs{};
  /// The sources of its control edges: nodes that must run first.
  std::vector<NodeId> after{};
  /// Notes for passes and tools. They do not change what the node computes.
  Dictionary annotations{};
  /// The node's device, as a position in the list of back ends that `lower` is given.
  int device = 0;
  /// True if the node is computed from constants alone, so that folding will remove it.
  bool is_constant = false;

  bool is_leaf() const { return op.is<Input>() || op.is<Constant>() || op.is<Variable>(); }
  /// Returns how many inputs belong to ports. Those after them supply deferred attributes.
  int port_count() const { return static_cast<int>(inputs.size()) - op.deferred_count(); }
  Port::Access access(int input) const {
    return input < port_count() ? op.sig().input(input).access : Port::Access::read;
  }
  /// True if the node writes a variable, is impure, or has such a node in a subgraph. It then runs
  /// even if nothing reads its outputs.
  bool has_effects() const;
};

/// Names a node as error messages do: `Conv "stem/conv1"`.
std::string to_string(const Node& node);

}  // namespace tenon

template <>
struct std::hash<tenon::Entry> {
  std::size_t operator()(const tenon::Entry& entry) const {
    return std::hash<tenon::List<int, 3>>{}({entry.node, entry.index, entry.version});
  }
};
