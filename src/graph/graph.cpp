#include <boost/graph/depth_first_search.hpp>
#include <boost/graph/reverse_graph.hpp>
#include <boost/range/iterator_range.hpp>

#include <tenon/graph/graph.hpp>

#include "graph/infer.hpp"
#include "graph/state.hpp"
#include "op/attributes.hpp"

namespace tenon {
namespace {

/// A graph outlives the caller's buffers, so it copies what is only borrowed.
Tensor owned(const Tensor& tensor) {
  return tensor.storage().use_count() > 0 ? tensor : tensor.clone();
}

void check_inputs(const Graph& graph, const Node& node) {
  const Signature& sig = node.op.sig();
  require(node.port_count() >= 0 && sig.accepts_input_count(node.port_count()), "got ",
          node.inputs.size(), " inputs, but it is ", sig);
  for (int i = 0; i < std::ssize(node.inputs); ++i) {
    const Entry input = node.inputs[i];
    const bool optional = i < node.port_count() && sig.input(i).arity == Port::Arity::optional;
    require(input || optional, "input ", i, " is missing");
    if (input && node.access(i) == Port::Access::mutated) {
      require(graph[input.node].op.is<Variable>(), "it writes to ", sig.input(i).name,
              ", which must be a variable, not ", graph[input.node]);
    }
  }
}

/// Lists each node after all that it depends on.
struct PostOrder : boost::default_dfs_visitor {
  const Graph* graph;
  std::vector<NodeId>* order;

  template <class Edge, class Reversed>
  void back_edge(Edge edge, const Reversed& reversed) const {
    fail("control edges form a cycle through ",
         (*graph)[static_cast<NodeId>(boost::target(edge, reversed))]);
  }
  template <class Reversed>
  void finish_vertex(std::size_t vertex, const Reversed& /*reversed*/) const {
    order->push_back(static_cast<NodeId>(vertex));
  }
};

}  // namespace

Graph& AnyValue::graph() const {
  require(state_ != nullptr, "this value is empty");
  return *state_->owner;
}

const Node& AnyValue::node() const { return graph()[entry_.node]; }

AnyValue AnyValue::named(std::string name) const {
  require(!node().op.is<Input>() && !node().op.is<Variable>(), node(), " cannot be renamed");
  state_->suffixes.try_emplace(name);
  state_->nodes[entry_.node].name = std::move(name);
  return *this;
}

Graph::Graph(Registry registry) : state_(std::make_unique<detail::GraphState>()) {
  state_->owner = this;
  state_->registry = std::move(registry);
}

Graph::Graph(const Graph& other) : state_(std::make_unique<detail::GraphState>(*other.state_)) {
  state_->owner = this;
}

Graph::Graph(Graph&& other) noexcept : state_(std::move(other.state_)) {
  if (state_) state_->owner = this;
}

Graph& Graph::operator=(Graph other) noexcept {
  state_ = std::move(other.state_);
  if (state_) state_->owner = this;
  return *this;
}

Graph::~Graph() = default;

AnyValue Graph::input(std::string name, TensorType type) {
  for (const NodeId id : inputs()) {
    require((*this)[id].name != name, "there is already an input named ", detail::in_quotes(name));
  }
  return value({state_->append({Input{}, std::move(name), {}, {std::move(type)}})});
}

AnyValue Graph::constant(const Tensor& value) {
  return this->value({add_node(Constant{owned(value)}, {})});
}

AnyValue Graph::variable(std::string name, const Tensor& initial) {
  for (const NodeId id : variables()) {
    require((*this)[id].name != name, "there is already a variable named ",
            detail::in_quotes(name));
  }
  return value({add_node(Variable{owned(initial)}, {}, std::move(name))});
}

Entry Graph::entry_of(AnyValue value) const {
  require(!value || value.state_ == state_.get(), "a value of another graph cannot be used here");
  return {value.entry_.node, value.entry_.index};
}

Node Graph::draft(const Op& op, const std::vector<AnyValue>& inputs, std::string name) const {
  Node node{op, std::move(name)};
  detail::within([&] { return to_string(node); },
                 [&] {
                   node.inputs.reserve(inputs.size());
                   for (const AnyValue input : inputs) node.inputs.push_back(entry_of(input));
                   check_inputs(*this, node);
                 });
  while (!node.inputs.empty() && !node.inputs.back()) node.inputs.pop_back();
  return node;
}

NodeId Graph::add_node(const Op& op, const std::vector<AnyValue>& inputs, std::string name) {
  Node node = draft(op, inputs, name.empty() ? state_->unique_name(op.name()) : std::move(name));
  detail::within([&] { return to_string(node); }, [&] { node.outputs.resize(op.output_count()); });
  node.outputs = detail::infer_node(node, detail::ports_of(*this, node), registry()).take_outputs();
  return state_->append(std::move(node));
}

NodeId Graph::copy_node(const Node& node, const std::vector<AnyValue>& inputs) {
  Node copy = draft(node.op, inputs, node.name);
  copy.outputs = node.outputs;
  return state_->append(std::move(copy));
}

void Graph::output(std::string name, AnyValue value) {
  require(static_cast<bool>(value), "output ", detail::in_quotes(name), " is an empty value");
  state_->outputs.push_back({std::move(name), entry_of(value)});
  state_->analyses.clear();
}

void Graph::control_edge(NodeId earlier, NodeId later) {
  for (const NodeId id : {earlier, later}) {
    require(!(*this)[id].is_leaf(), (*this)[id], " does not run, so it takes no control edge");
  }
  boost::add_edge(earlier, later, {detail::Edge::Kind::control}, state_->topology);
  state_->nodes[later].after.push_back(earlier);
  state_->has_control_edge[earlier] = state_->has_control_edge[later] = true;
  state_->analyses.clear();
}

bool Graph::refine(Entry entry, const TensorType& type) {
  require(this->type(entry).admits(type), (*this)[entry.node], " gives ", this->type(entry),
          ", which cannot be ", type);
  const bool learnt = state_->nodes[entry.node].outputs[entry.index].refine(type);
  if (learnt) state_->analyses.clear();
  return learnt;
}

const Registry& Graph::registry() const { return state_->registry; }
int Graph::size() const { return static_cast<int>(state_->nodes.size()); }

const Node& Graph::operator[](NodeId id) const {
  require(id >= 0 && id < std::ssize(state_->has_control_edge), "the graph has no node ", id);
  return state_->nodes[id];
}

Ports Graph::ports(NodeId id) const { return detail::ports_of(*this, (*this)[id]); }

AnyValue Graph::value(Entry entry) {
  if (!entry) return {};
  const Node& node = (*this)[entry.node];
  require(entry.index >= 0 && entry.index < std::ssize(node.outputs), node, " has no output ",
          entry.index);
  return {state_.get(), {entry.node, entry.index}};
}

std::vector<AnyValue> Graph::values(NodeId id) {
  std::vector<AnyValue> all((*this)[id].outputs.size());
  for (int i = 0; i < std::ssize(all); ++i) all[i] = {state_.get(), {id, i}};
  return all;
}

const std::vector<NodeId>& Graph::inputs() const { return state_->inputs; }
const std::vector<NodeId>& Graph::variables() const { return state_->variables; }
const std::vector<Graph::Output>& Graph::outputs() const { return state_->outputs; }

std::vector<Graph::Reader> Graph::readers(Entry entry) const {
  require(entry.node >= 0 && entry.node < size(), "the graph has no node ", entry.node);
  const detail::Topology& topology = state_->topology;
  std::vector<Reader> found;
  for (const auto edge : boost::make_iterator_range(boost::out_edges(entry.node, topology))) {
    if (topology[edge].kind == detail::Edge::Kind::data && topology[edge].output == entry.index) {
      found.push_back({static_cast<NodeId>(boost::target(edge, topology)), topology[edge].input});
    }
  }
  return found;
}

bool Graph::is_pinned(NodeId id) const {
  return (*this)[id].has_effects() || state_->has_control_edge[id];
}

int Graph::version(NodeId variable) const {
  const auto found = state_->histories.find(variable);
  return found == state_->histories.end() ? 0 : found->second.version;
}

std::vector<NodeId> Graph::order() const {
  std::vector<NodeId> order;
  order.reserve(size());
  boost::depth_first_search(boost::make_reverse_graph(state_->topology),
                            boost::visitor(PostOrder{{}, this, &order}));
  return order;
}

int Graph::entry_count() const { return state_->first_entry.back(); }
int Graph::entry_index(Entry entry) const {
  return state_->first_entry.at(entry.node) + entry.index;
}

void Graph::attach(const void* tag, std::shared_ptr<const void> analysis) {
  state_->analyses[tag] = std::move(analysis);
}

const void* Graph::find_analysis(const void* tag) const {
  const auto found = state_->analyses.find(tag);
  return found == state_->analyses.end() ? nullptr : found->second.get();
}

}  // namespace tenon
