#include <boost/range/iterator_range.hpp>

#include <tenon/graph/graph.hpp>

#include "core/limits.hpp"
#include "graph/infer.hpp"
#include "graph/layouts.hpp"
#include "graph/state.hpp"
#include "op/attributes.hpp"

namespace tenon {
namespace {

/// A graph outlives the caller's buffers, so it copies what is only borrowed.
Tensor owned(const Tensor& tensor) {
  return tensor.storage().use_count() > 0 ? tensor : tensor.clone();
}

[[noreturn, gnu::noinline]] void refuse_node(NodeId id) { fail("the graph has no node ", id); }

void check_inputs(const Graph& graph, const Node& node) {
  const Signature& sig = node.op.sig();
  require(node.port_count() >= 0 && sig.accepts_input_count(node.port_count()), "got ",
          node.inputs.size(), " inputs, but it is ", sig);
  const int given = node.port_count();
  const int asked = node.op.deferred_count() > 0 ? given : node.op.input_count().value_or(given);
  require(asked == given, "got ", given, " inputs, but its attributes ask for ", asked);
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

}  // namespace

Graph& AnyValue::graph() const {
  require(graph_ != nullptr, "this value is empty");
  require(*graph_ != nullptr, "this value's graph is gone; a pass returns a new one");
  return **graph_;
}

const Node& AnyValue::node() const { return graph()[entry_.node]; }

AnyValue AnyValue::named(const std::string& name) const {
  const bool is_exact = name == node().name || graph().find_leaf(node().name) == entry_.node;
  graph().rename(entry_.node, is_exact ? name : graph().unique_name(node().op, name));
  return *this;
}

Graph::Scope::Scope(Graph& graph, std::string_view name)
    : prefix_(graph.state_->prefix), outer_length_(prefix_->size()) {
  *prefix_ += detail::concat(name, "/");
}

Graph::Scope::~Scope() { prefix_->erase(std::min(outer_length_, prefix_->size())); }

Graph::Graph(Registry registry) : state_(std::make_unique<detail::GraphState>()) {
  state_->owner = std::make_shared<Graph*>(this);
  state_->registry = std::move(registry);
}

Graph::Graph(const Graph& other) : state_(std::make_unique<detail::GraphState>(*other.state_)) {
  state_->owner = std::make_shared<Graph*>(this);
  state_->prefix = std::make_shared<std::string>();
}

Graph::Graph(Graph&& other) noexcept : state_(std::move(other.state_)) {
  if (state_) *state_->owner = this;
}

Graph& Graph::operator=(Graph other) noexcept {
  std::swap(state_, other.state_);
  if (state_) *state_->owner = this;
  return *this;
}

Graph::~Graph() {
  if (state_) *state_->owner = nullptr;
}

AnyValue Graph::add_leaf(Node node) {
  require(!find_leaf(node.name), "there is already an input or variable named ",
          detail::in_quotes(node.name));
  TensorType& type = node.outputs[0];
  if (type.layout.defined()) {
    require(type.admits({.layout = type.layout}), node, ": layout ", type.layout, " does not suit ",
            type.shape);
    type.shape.refine(Shape::of_rank(type.layout.rank()));
  }
  return value({state_->append(std::move(node))});
}

AnyValue Graph::input(std::string name, TensorType type) {
  return add_leaf({Input{}, std::move(name), {}, {std::move(type)}});
}

AnyValue Graph::variable(std::string name, const Tensor& initial) {
  require(static_cast<bool>(initial), "variable ", detail::in_quotes(name), " has no tensor");
  return add_leaf({Variable{owned(initial)}, std::move(name), {}, {initial.type()}});
}

AnyValue Graph::variable(std::string name, TensorType type) {
  return add_leaf({Variable{}, std::move(name), {}, {std::move(type)}});
}

AnyValue Graph::constant(const Tensor& value) {
  const Constant op{owned(value)};
  for (auto [each, end] = state_->constants.equal_range(op.value.data()); each != end; ++each) {
    if ((*this)[each->second].op.as<Constant>()->value == op.value)
      return this->value({each->second});
  }
  return this->value({state_->constants.emplace(op.value.data(), add_node(op, {}))->second});
}

Entry Graph::entry_of(AnyValue value) const {
  require(!value || value.graph_ == state_->owner, "a value of another graph cannot be used here");
  return {value.entry_.node, value.entry_.index};
}

Node Graph::draft(const Op& op, const std::vector<AnyValue>& inputs, std::string name) const {
  Node node{op, std::move(name)};
  detail::within([&] { return to_string(node); },
                 [&] {
                   node.inputs.reserve(inputs.size());
                   for (const AnyValue& input : inputs) node.inputs.push_back(entry_of(input));
                   // Optional inputs that are left out at the end are dropped. A required one
                   // stays, so that the check can report it as missing.
                   while (node.port_count() > op.sig().required_inputs() && !node.inputs.back() &&
                          op.deferred_count() == 0) {
                     node.inputs.pop_back();
                   }
                   check_inputs(*this, node);
                 });
  return node;
}

std::string Graph::unique_name(const Op& op, const std::string& name) {
  return state_->unique_name(op.name(), name);
}

NodeId Graph::add_node(const Op& op, const std::vector<AnyValue>& inputs, const std::string& name,
                       const std::vector<TensorType>& outputs) {
  Node node = draft(op, inputs, unique_name(op, name));
  const bool has_layouts = std::ranges::any_of(
      node.inputs, [&](Entry input) { return input && type(input).layout.defined(); });
  detail::within(
      [&] { return to_string(node); },
      [&] {
        node.outputs = outputs;
        require(outputs.empty() || std::ssize(outputs) == op.output_count(), "it has ",
                op.output_count(), " outputs, not ", outputs.size());
        node.outputs.resize(op.output_count());
        if (!has_layouts) return;
        const detail::LaidOut laid = detail::lay_out(op, inputs, {}, reorders_automatically());
        node.op = laid.op;
        for (std::size_t i = 0; i < node.inputs.size(); ++i)
          node.inputs[i] = entry_of(laid.inputs[i]);
        for (std::size_t i = 0; i < std::min(laid.outputs.size(), node.outputs.size()); ++i) {
          node.outputs[i].refine({.layout = laid.outputs[i]});
        }
      });
  Inference types = detail::infer_node(*this, node);
  if (has_layouts) detail::derive_layouts(node.op, types);
  node.outputs = std::move(types).take_outputs();
  if (!node.inputs.empty() && node.inputs[0]) {
    node.device = (*this)[node.inputs[0].node].device;
    const TensorType& first = type(node.inputs[0]);
    for (std::size_t i = 0; i < outputs.size(); ++i) {
      TensorType& output = node.outputs[i];
      output.refine({first.dtype});
      if (output.admits({.layout = first.layout})) output.refine({.layout = first.layout});
    }
  }
  return state_->append(std::move(node));
}

NodeId Graph::add_descriptor(const detail::OpRecord& record, const void* descriptor,
                             const List<DType, Signature::max_types>& chosen,
                             const std::vector<AnyValue>& inputs) {
  return add_node(Op(record, descriptor).with_types(chosen), inputs);
}

NodeId Graph::copy_node(const Node& node, const std::vector<AnyValue>& inputs) {
  Node copy = draft(node.op, inputs, node.name);
  copy.outputs = node.outputs;
  copy.annotations = node.annotations;
  copy.device = node.device;
  return state_->append(std::move(copy));
}

void Graph::rename(NodeId id, const std::string& name) {
  if (const Node& node = (*this)[id]; name != node.name && find_leaf(node.name) == id) {
    require(!find_leaf(name), "there is already an input or variable named ",
            detail::in_quotes(name));
    state_->named_leaves.erase(node.name);
    state_->named_leaves.emplace(name, id);
  }
  state_->suffixes.try_emplace(name);
  state_->nodes[id].name = name;
}

void Graph::annotate(NodeId id, const std::string& key, std::string text) {
  if (id < 0 || id >= size()) refuse_node(id);
  state_->nodes[id].annotations[key] = std::move(text);
}

void Graph::place(NodeId id, int device) {
  require(device >= 0, (*this)[id], ": there is no device ", device);
  state_->nodes[id].device = device;
  state_->analyses.clear();
}

AnyValue Graph::reorder(AnyValue value, const Layout& layout) {
  require(layout.defined(), "a value cannot be reordered to an undefined layout");
  refine(entry_of(value), {.layout = value.type().layout.defined() ? Layout() : layout});
  const Layout& own = value.type().layout;
  if (own == layout) return value;
  return state_->reorders.apply(value, Reorder{to_string(own), to_string(layout)},
                                detail::concat(value.node().name, "_", layout));
}

void Graph::reorder_automatically(bool enabled) { state_->reorders_automatically = enabled; }
bool Graph::reorders_automatically() const { return state_->reorders_automatically; }

GraphAttributes& Graph::attributes() { return state_->attributes; }
const GraphAttributes& Graph::attributes() const { return state_->attributes; }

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
  state_->is_sorted = state_->is_sorted && earlier < later;
  state_->is_pinned[earlier] = state_->is_pinned[later] = true;
  state_->analyses.clear();
}

bool Graph::refine(Entry entry, const TensorType& type) {
  require(this->type(entry).admits(type), (*this)[entry.node], " gives ", this->type(entry),
          ", which cannot be ", type);
  const bool learnt = state_->nodes[entry.node].outputs[entry.index].refine(type);
  if (!learnt) return false;
  state_->analyses.clear();
  detail::check_extent(registry().limits(), this->type(entry).shape);
  return true;
}

const Registry& Graph::registry() const { return state_->registry; }
int Graph::size() const { return state_->nodes.size(); }

// No function is called more often while compiling.
[[gnu::flatten]] const Node& Graph::operator[](NodeId id) const {
  if (id < 0 || id >= size()) refuse_node(id);
  return state_->nodes[id];
}

Ports Graph::ports(NodeId id) const { return detail::ports_of(*this, (*this)[id]); }

AnyValue Graph::value(Entry entry) {
  if (!entry) return {};
  const Node& node = (*this)[entry.node];
  require(entry.index >= 0 && entry.index < std::ssize(node.outputs), node, " has no output ",
          entry.index);
  return {state_->owner, {entry.node, entry.index}};
}

std::vector<AnyValue> Graph::values(NodeId id) {
  std::vector<AnyValue> all((*this)[id].outputs.size());
  for (int i = 0; i < std::ssize(all); ++i) all[i] = {state_->owner, {id, i}};
  return all;
}

const std::vector<NodeId>& Graph::inputs() const { return state_->inputs; }
const std::vector<NodeId>& Graph::variables() const { return state_->variables; }
const std::vector<Graph::Output>& Graph::outputs() const { return state_->outputs; }

std::vector<Graph::Reader> Graph::readers(Entry entry) const {
  if (entry.node < 0 || entry.node >= size()) refuse_node(entry.node);
  const detail::Topology& topology = state_->topology;
  std::vector<Reader> found;
  for (const auto edge : boost::make_iterator_range(boost::out_edges(entry.node, topology))) {
    if (topology[edge].kind == detail::Edge::Kind::data && topology[edge].output == entry.index) {
      found.push_back({static_cast<NodeId>(boost::target(edge, topology)), topology[edge].input});
    }
  }
  return found;
}

std::optional<NodeId> Graph::find_leaf(std::string_view name) const {
  const auto found = state_->named_leaves.find(std::string(name));
  return found == state_->named_leaves.end() ? std::nullopt : std::optional(found->second);
}

std::vector<NodeId> Graph::hazards(NodeId id) const {
  if (id < 0 || id >= size()) refuse_node(id);
  const detail::Topology& topology = state_->topology;
  std::vector<NodeId> found;
  for (const auto edge : boost::make_iterator_range(boost::in_edges(id, topology))) {
    if (topology[edge].kind != detail::Edge::Kind::hazard) continue;
    found.push_back(static_cast<NodeId>(boost::source(edge, topology)));
  }
  return found;
}

bool Graph::is_pinned(NodeId id) const {
  if (id < 0 || id >= size()) refuse_node(id);
  return state_->is_pinned[id];
}

int Graph::version(NodeId variable) const {
  const auto found = state_->accesses.find(variable);
  return found == state_->accesses.end() ? 0 : found->second.version;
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
