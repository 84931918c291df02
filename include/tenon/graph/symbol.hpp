#pragma once

/// Building and taking apart networks by name, for programs that do not know them in advance.

#include <map>

#include <tenon/graph/graph.hpp>

namespace tenon {

using Keywords = std::map<std::string, AnyValue>;

/// Some values of one graph, seen as the network that computes them.
class Symbol {
 public:
  enum class Inputs : std::uint8_t { all, read_only, mutated };

  Symbol(AnyValue value) : Symbol(std::vector{value}) {}
  explicit Symbol(std::vector<AnyValue> values);
  /// The graph's outputs.
  explicit Symbol(Graph& graph);

  int size() const { return static_cast<int>(values_.size()); }
  AnyValue operator[](int i) const;
  const std::vector<AnyValue>& values() const { return values_; }
  /// Throws unless there is exactly one value.
  operator AnyValue() const;

  /// The inputs and variables that it reads, in post-order.
  std::vector<AnyValue> inputs(Inputs which = Inputs::all) const;
  std::vector<std::string> input_names(Inputs which = Inputs::all) const;
  /// `<node>_<port>`, or a leaf's own name.
  std::vector<std::string> output_names() const;

  /// Every visible value on the way to it, in post-order.
  Symbol internals() const;
  /// The inputs of its nodes.
  Symbol children() const;
  /// Makes its one node wait for those of `earlier`.
  void wait_for(const Symbol& earlier) const;

  /// A graph of its own, holding only what it reaches.
  Graph extract() const;
  /// A copy of the network, in the same graph, with the named inputs replaced.
  Symbol substitute(const Keywords& replacements) const;

  /// The attributes and annotations of its one node, and its `name` and `op_name`; for a single
  /// value, its `_value_index` too.
  Dictionary attributes() const;
  /// The attributes and annotations of every node that it reaches, as `<node>$<key>`.
  Dictionary all_attributes() const;
  /// Its one node, with `name` changed, the operator's attributes parsed and other keys annotated.
  /// If the operator changes, the result is a new node and the old one is left to its readers.
  [[nodiscard]] Symbol with_attributes(const Dictionary& changes) const;

 private:
  Graph& graph() const;
  std::vector<NodeId> heads() const;
  NodeId sole_head() const;
  std::vector<NodeId> reached() const;

  std::vector<AnyValue> values_;
};

Symbol group(const std::vector<Symbol>& symbols);

/// Adds a node whose inputs are given by position, then by port name. Each required one that is
/// left becomes an input `<name>_<port>` with a copy of `annotations`, or a variable if it is
/// written. Returns the visible outputs.
Symbol compose(Graph& graph, const Op& op, const std::string& name,
               const std::vector<AnyValue>& positional, const Keywords& keywords = {},
               const Dictionary& annotations = {});

/// Copies `source` into `target`, inferring anew, and returns its outputs there. Its inputs and
/// variables become the `arguments` of their names, or else `target`'s own, which are made if need
/// be.
Symbol splice(Graph& target, const Graph& source, const Keywords& arguments = {});

}  // namespace tenon
