#pragma once

/// Builds networks and takes them apart by name, for programs that do not know them in advance:
///
///     Symbol net = compose(g, g.op("Dense", {{"units", "4"}}), "fc1", {g.input("data", {})});
///     net.input_names();  // data, fc1_weight, fc1_bias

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
  /// Makes a symbol of the graph's outputs.
  explicit Symbol(Graph& graph);

  int size() const { return static_cast<int>(values_.size()); }
  AnyValue operator[](int i) const;
  const std::vector<AnyValue>& values() const { return values_; }
  /// Throws unless there is exactly one value.
  operator AnyValue() const;

  /// Returns the inputs and variables that the network reads, in post-order.
  std::vector<AnyValue> inputs(Inputs which = Inputs::all) const;
  std::vector<std::string> input_names(Inputs which = Inputs::all) const;
  /// Names each value `<node>_<port>`. An input, variable or constant keeps its own name.
  std::vector<std::string> output_names() const;

  /// Returns every value in the network, in post-order, except hidden outputs.
  Symbol internals() const;
  /// Returns the inputs of the nodes that compute this symbol's values.
  Symbol children() const;
  /// Adds control edges from the nodes of `earlier`. This symbol must be of a single node.
  void wait_for(const Symbol& earlier) const;

  /// Copies the network into a graph of its own.
  Graph extract() const;
  /// Copies the network within its graph, with the named inputs replaced.
  Symbol substitute(const Keywords& replacements) const;

  /// Returns the attributes and annotations of the symbol's single node, with its `name` and
  /// `op_name`. A symbol of a single value also has `_value_index`.
  Dictionary attributes() const;
  /// Returns the attributes and annotations of every node in the network, as `<node>$<key>`.
  Dictionary all_attributes() const;
  /// Changes the symbol's single node. The key `name` renames it, the operator's attributes are
  /// parsed, and other keys become annotations. If the operator changes, the result is a new node,
  /// and the old one is left to its readers.
  [[nodiscard]] Symbol with_attributes(const Dictionary& changes) const;

 private:
  Graph& graph() const;
  std::vector<NodeId> heads() const;
  NodeId sole_head() const;
  std::vector<NodeId> reached() const;

  std::vector<AnyValue> values_;
};

/// Joins the values of several symbols into one.
Symbol group(const std::vector<Symbol>& symbols);

/// Adds a node whose inputs are given by position and then by port name, and returns its visible
/// outputs. Each required port that remains gets a new input `<name>_<port>` with a copy of
/// `annotations`, or a new variable if the node writes it.
Symbol compose(Graph& graph, const Op& op, const std::string& name,
               const std::vector<AnyValue>& positional, const Keywords& keywords = {},
               const Dictionary& annotations = {});

/// Copies `source` into `target`, infers its types anew, and returns its outputs there. Each of its
/// inputs and variables becomes the argument of that name, or else `target`'s own of that name,
/// which is made if need be.
Symbol splice(Graph& target, const Graph& source, const Keywords& arguments = {});

}  // namespace tenon
