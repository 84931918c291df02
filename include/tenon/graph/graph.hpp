#pragma once

/// The graph, and the functions that build and read one:
///
///     Graph g;
///     Value<float> x = g.input<float>("x", {"batch", 784});
///     Value<float> h = g.add(ops::MatMul{}, x, g.constant<float>(weights));
///     g.output("y", g.add(ops::Relu{}, h));

#include <functional>
#include <memory>
#include <string>
#include <vector>

// These two come first because a compiler starts an error with the chain of headers that led to it,
// and most errors in users' code are raised there.
#include <tenon/op/mistake.hpp>
#include <tenon/op/traced.hpp>
//
#include <tenon/graph/backward.hpp>
#include <tenon/graph/functions.hpp>
#include <tenon/graph/graph_attributes.hpp>
#include <tenon/graph/typing.hpp>
#include <tenon/op/registry.hpp>

namespace tenon {

namespace detail {
struct GraphState;
}

/// A computation on tensors. Nodes are only ever added; a pass builds a new graph.
///
/// Reads and writes of a variable take effect in the order in which their nodes were added.
class Graph {
 public:
  struct Output {
    std::string name;
    Entry entry;
  };
  /// One input of one node.
  struct Reader {
    NodeId node;
    int input;
  };

  /// While it lives, the names of new nodes start with its own and a slash.
  class [[nodiscard]] Scope {
   public:
    Scope(Graph& graph, std::string_view name);
    Scope(const Scope&) = delete;
    Scope& operator=(const Scope&) = delete;
    ~Scope();

   private:
    std::shared_ptr<std::string> prefix_;
    std::size_t outer_length_;
  };

  Graph() : Graph(Registry()) {}
  /// The registry supplies properties, and operators by name.
  explicit Graph(Registry registry);
  Graph(const Graph& other);
  Graph(Graph&& other) noexcept;
  Graph& operator=(Graph other) noexcept;
  ~Graph();

  // Building. Each function throws, and adds no such node, if the result could not be typed.

  AnyValue input(std::string name, TensorType type);
  /// Adds a constant. It shares the tensor's elements, which must then never change; borrowed
  /// elements are copied instead. Adding the same tensor twice gives the same node.
  AnyValue constant(const Tensor& value);
  AnyValue variable(std::string name, const Tensor& initial);
  /// Adds a variable that starts as zeros. Inference may complete its type.
  AnyValue variable(std::string name, TensorType type);

  template <Element T>
  Value<T> input(std::string name, Shape shape) {
    return input(std::move(name), {dtype_of<T>, std::move(shape)}).template as<T>();
  }
  template <Element T>
  Value<T> constant(const Tensor& value) {
    return constant(value).template as<T>();
  }
  template <Element T>
  Value<T> variable(std::string name, const Tensor& initial) {
    return variable(std::move(name), initial).template as<T>();
  }

  /// Applies an operator, checking at compile time whatever the arguments' types tell.
  /// `Chosen` are the output types that no input fixes, as in `add<double>(Cast{}, x)`.
  /// Returns a value for each output port (a vector for a variadic one, a tuple for several),
  /// or the node's id if there is none.
  template <Element... Chosen, class D, class... Args>
  auto add(const D& op, const Args&... args) {
    using Call = detail::TypedCall<D, detail::chosen<Chosen...>, Args...>;
    detail::explain<Call::mistake()>();
    if constexpr (Call::mistake() == detail::Mistake::none) {
      const NodeId id = add_descriptor(detail::record_of<D>(), &op, detail::chosen<Chosen...>,
                                       detail::collected(args...));
      return Call::results(id, values(id));
    } else {
      return detail::InvalidValue{};
    }
  }

  /// Checks the attributes' bounds at compile time too: `add<Elu{.alpha = 0.5f}>(x)`.
  template <auto Operator, Element... Chosen, class... Args>
  auto add(const Args&... args) {
    static_assert(detail::attributes_in_bounds(Operator),
                  "an attribute of this operator is outside its declared bounds");
    return add<Chosen...>(Operator, args...);
  }

  /// Returns the registry's operator of this name, with attributes parsed from text.
  Op op(std::string_view name, const Dictionary& attributes = {}) const {
    return registry().at(name).parse(attributes);
  }
  /// Applies an operator that was chosen at run time. `outputs` states the types that it cannot
  /// infer. If neither gives a dtype or a layout, an output takes that of input 0.
  NodeId add_node(const Op& op, const std::vector<AnyValue>& inputs, const std::string& name = {},
                  const std::vector<TensorType>& outputs = {});
  /// Returns the name that `add_node` would give: `name` or else the operator's, in the current
  /// scope, and with a number if that is taken.
  std::string unique_name(const Op& op, const std::string& name = {});
  /// Adds a node of another graph on new inputs, keeping its name and trusting its types.
  NodeId copy_node(const Node& node, const std::vector<AnyValue>& inputs);

  /// Makes a value an output of the graph. A variable gives its value at the end of the run.
  void output(std::string name, AnyValue value);
  /// Makes `later` wait for `earlier`.
  void control_edge(NodeId earlier, NodeId later);
  /// Adds to what is known of a tensor's type, and returns whether anything was new. The `infer`
  /// pass propagates it. Throws on a contradiction.
  bool refine(Entry entry, const TensorType& type);

  /// Gives a node exactly this name, whatever the scope and whether or not it is taken.
  void rename(NodeId id, const std::string& name);
  void annotate(NodeId id, const std::string& key, std::string text);
  void place(NodeId id, int device);

  /// Converts a value to another layout, reusing any earlier conversion. A value that has no layout
  /// yet simply adopts this one.
  AnyValue reorder(AnyValue value, const Layout& layout);
  /// Sets whether adding a node reorders inputs whose layouts it does not accept, as it does by
  /// default.
  void reorder_automatically(bool enabled);
  bool reorders_automatically() const;

  GraphAttributes& attributes();
  const GraphAttributes& attributes() const;

  // Reading. References to nodes stay valid as others are added.

  const Registry& registry() const;
  int size() const;
  const Node& operator[](NodeId id) const;
  const TensorType& type(Entry entry) const { return (*this)[entry.node].outputs.at(entry.index); }
  Ports ports(NodeId id) const;
  AnyValue value(Entry entry);
  std::vector<AnyValue> values(NodeId id);

  const std::vector<NodeId>& inputs() const;
  const std::vector<NodeId>& variables() const;
  const std::vector<Output>& outputs() const;
  /// Finds the input or variable of this name.
  std::optional<NodeId> find_leaf(std::string_view name) const;
  std::vector<Reader> readers(Entry entry) const;
  /// Returns the nodes that this one must not overtake, because they use the same variable and one
  /// of the two writes it.
  std::vector<NodeId> hazards(NodeId id) const;
  /// True if the node has effects or a control edge. No pass merges, moves or rewrites such a node.
  bool is_pinned(NodeId id) const;
  /// Returns the number of writes to a variable so far.
  int version(NodeId variable) const;

  /// Returns a topological order, which obeys data, control edges and hazards, and otherwise keeps
  /// the order of adding. Throws if control edges form a cycle.
  std::vector<NodeId> order() const;

  /// These number the outputs of all nodes from 0, so that a vector can hold a fact about each.
  int entry_count() const;
  int entry_index(Entry entry) const;

  // An analysis is a fact that a pass has computed, such as a `MemoryPlan`. The graph holds one of
  // each type, and drops them when it changes.

  template <class Analysis>
  void attach(Analysis analysis) {
    attach(&detail::type_tag<Analysis>, std::make_shared<Analysis>(std::move(analysis)));
  }
  template <class Analysis>
  bool has_analysis() const {
    return find_analysis(&detail::type_tag<Analysis>) != nullptr;
  }
  /// Returns the analysis. If there is none, it throws an error that names `Analysis::provider`.
  template <class Analysis>
  const Analysis& analysis() const {
    const void* found = find_analysis(&detail::type_tag<Analysis>);
    require(found != nullptr, "this needs the ", Analysis::provider,
            " pass to have run just before");
    return *static_cast<const Analysis*>(found);
  }

 private:
  void attach(const void* tag, std::shared_ptr<const void> analysis);
  const void* find_analysis(const void* tag) const;
  Entry entry_of(AnyValue value) const;
  /// The part of `add` that need not be compiled for each operator.
  NodeId add_descriptor(const detail::OpRecord& record, const void* descriptor,
                        const List<DType, Signature::max_types>& chosen,
                        const std::vector<AnyValue>& inputs);
  AnyValue add_leaf(Node node);
  Node draft(const Op& op, const std::vector<AnyValue>& inputs, std::string name) const;

  std::unique_ptr<detail::GraphState> state_;
};

/// Callbacks that add text to the lines of a printed graph.
struct PrintOptions {
  std::function<std::string(NodeId)> node_note{};
  std::function<std::string(Entry)> entry_note{};
};

/// Prints a line for each node, with its attributes, types and annotations.
std::string to_string(const Graph& graph, const PrintOptions& options = {});
/// Prints the graph in Graphviz's DOT language.
std::string to_dot(const Graph& graph);

}  // namespace tenon
