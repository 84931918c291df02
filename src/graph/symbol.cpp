#include <algorithm>
#include <set>

#include <tenon/graph/symbol.hpp>
#include <tenon/graph/traversal.hpp>

#include "graph/replay.hpp"
#include "op/attributes.hpp"

namespace tenon {
namespace {

using detail::concat;
using detail::in_quotes;

bool is_named_leaf(const Node& node) { return node.op.is<Input>() || node.op.is<Variable>(); }

std::vector<AnyValue> visible_values(Graph& graph, NodeId id) {
  std::vector<AnyValue> values = graph.values(id);
  values.resize(graph[id].op.visible_output_count());
  return values;
}

Dictionary dictionary_of(const Node& node) {
  Dictionary all = node.op.dictionary();
  all.insert(node.annotations.begin(), node.annotations.end());
  return all;
}

/// The inputs in the order of the ports, with gaps where none was given.
std::vector<AnyValue> arrange_arguments(const Op& op, std::vector<AnyValue> inputs,
                                        const Keywords& keywords) {
  const Signature& sig = op.sig();
  if (sig.has_variadic_input()) {
    require(keywords.empty(), "a variadic operator takes no keywords");
    return inputs;
  }
  const int ports = op.input_count().value_or(sig.inputs.size());
  require(std::ssize(inputs) <= ports, "it takes ", ports, " inputs, got ", inputs.size());
  inputs.resize(ports);
  const auto candidates = std::ranges::subrange(
      sig.inputs.begin(), sig.inputs.begin() + std::min(ports, sig.inputs.size()));
  for (const auto& [keyword, value] : keywords) {
    const auto* port = std::ranges::find(candidates, keyword, &Port::name);
    require(port != candidates.end(), "it has no input ", in_quotes(keyword), ", only ",
            detail::join(candidates, ", ", [](const Port& each) { return each.name; }));
    AnyValue& input = inputs[port - candidates.begin()];
    require(!input, "input ", in_quotes(keyword), " is given twice");
    input = value;
  }
  return inputs;
}

}  // namespace

std::vector<NodeId> post_order(const Graph& graph, const std::vector<NodeId>& heads) {
  std::unordered_map<Entry, NodeId> writers;
  for (const NodeId variable : graph.variables()) {
    for (const auto [reader, input] : graph.readers({variable})) {
      if (graph[reader].access(input) == Port::Access::mutated)
        writers[graph[reader].inputs[input]] = reader;
    }
  }
  const auto children = [&](NodeId id) {
    const Node& node = graph[id];
    std::vector<NodeId> all;
    for (int i = 0; i < std::ssize(node.inputs); ++i) {
      Entry input = node.inputs[i];
      if (input) all.push_back(input.node);
      if (node.access(i) == Port::Access::mutated) --input.version;
      if (input.version > 0 && writers.at(input) != id) all.push_back(writers.at(input));
    }
    all.insert(all.end(), node.after.begin(), node.after.end());
    return all;
  };
  // A variable as a head stands for its final value.
  std::vector<NodeId> roots;
  for (const NodeId head : heads) {
    roots.push_back(head);
    if (graph.version(head) > 0) roots.push_back(writers.at({head, 0, graph.version(head)}));
  }
  return post_order(roots, children, [&](NodeId id) { return to_string(graph[id]); });
}

Symbol::Symbol(std::vector<AnyValue> values) : values_(std::move(values)) {
  for (const AnyValue& value : values_) {
    require(&value.graph() == &graph(), "a symbol's values must belong to one graph");
  }
}

Symbol::Symbol(Graph& graph) {
  for (const Graph::Output& output : graph.outputs()) values_.push_back(graph.value(output.entry));
}

AnyValue Symbol::operator[](int i) const {
  require(i >= 0 && i < size(), "a symbol of ", size(), " values has no value ", i);
  return values_[i];
}

Symbol::operator AnyValue() const {
  require(size() == 1, "one value is needed here, but the symbol has ", size());
  return values_[0];
}

Graph& Symbol::graph() const { return (*this)[0].graph(); }

std::vector<NodeId> Symbol::heads() const {
  std::vector<NodeId> ids;
  std::set<NodeId> seen;
  for (const AnyValue& value : values_) {
    if (seen.insert(value.entry().node).second) ids.push_back(value.entry().node);
  }
  return ids;
}

NodeId Symbol::sole_head() const {
  const std::vector<NodeId> ids = heads();
  require(ids.size() == 1, "one node is needed here, but the symbol has ", ids.size());
  return ids[0];
}

std::vector<NodeId> Symbol::reached() const {
  return values_.empty() ? std::vector<NodeId>() : post_order(graph(), heads());
}

std::vector<AnyValue> Symbol::inputs(Inputs which) const {
  const std::vector<NodeId> ids = reached();
  std::set<NodeId> mutated;
  for (const NodeId id : ids) {
    const Node& node = graph()[id];
    for (int i = 0; i < node.port_count(); ++i) {
      if (node.access(i) == Port::Access::mutated) mutated.insert(node.inputs[i].node);
    }
  }
  std::vector<AnyValue> found;
  for (const NodeId id : ids) {
    const bool wanted = which == Inputs::all || mutated.contains(id) == (which == Inputs::mutated);
    if (wanted && is_named_leaf(graph()[id])) found.push_back(graph().value({id}));
  }
  return found;
}

std::vector<std::string> Symbol::input_names(Inputs which) const {
  std::vector<std::string> names;
  for (const AnyValue& input : inputs(which)) names.push_back(input.node().name);
  return names;
}

std::vector<std::string> Symbol::output_names() const {
  std::vector<std::string> names;
  for (const AnyValue& value : values_) {
    const Node& node = value.node();
    names.push_back(node.is_leaf()
                        ? node.name
                        : concat(node.name, "_", node.op.output_name(value.entry().index)));
  }
  return names;
}

Symbol Symbol::internals() const {
  std::vector<AnyValue> all;
  for (const NodeId id : reached())
    std::ranges::copy(visible_values(graph(), id), std::back_inserter(all));
  return Symbol(std::move(all));
}

Symbol Symbol::children() const {
  std::vector<AnyValue> all;
  for (const NodeId id : heads()) {
    for (const Entry input : graph()[id].inputs) {
      if (input) all.push_back(graph().value(input));
    }
  }
  return Symbol(std::move(all));
}

void Symbol::wait_for(const Symbol& earlier) const {
  require(&earlier.graph() == &graph(), "a symbol of another graph cannot be waited for");
  for (const NodeId id : earlier.heads()) graph().control_edge(id, sole_head());
}

Graph Symbol::extract() const {
  const Graph& source = graph();
  Graph target = detail::blank_like(source);
  target.reorder_automatically(source.reorders_automatically());
  // Leaves go first, so that inputs come in post-order; the rest keep the order of their effects.
  std::vector<NodeId> copies(source.size(), -1);
  std::vector<bool> is_reached(source.size());
  for (const NodeId id : reached()) {
    is_reached[id] = true;
    if (source[id].is_leaf()) copies[id] = target.copy_node(source[id], {});
  }
  const auto copied = [&](Entry entry) {
    return entry ? target.value({copies[entry.node], entry.index}) : AnyValue();
  };
  for (const NodeId id : source.order()) {
    if (!is_reached[id] || source[id].is_leaf()) continue;
    std::vector<AnyValue> inputs;
    for (const Entry input : source[id].inputs) inputs.push_back(copied(input));
    copies[id] = target.copy_node(source[id], inputs);
    for (const NodeId earlier : source[id].after) target.control_edge(copies[earlier], copies[id]);
  }
  const std::vector<std::string> names = output_names();
  for (int i = 0; i < size(); ++i) target.output(names[i], copied(values_[i].entry()));
  return target;
}

Symbol Symbol::substitute(const Keywords& replacements) const {
  return splice(graph(), extract(), replacements);
}

Dictionary Symbol::attributes() const {
  const Node& node = graph()[sole_head()];
  Dictionary all = dictionary_of(node);
  all["name"] = node.name;
  all["op_name"] = node.op.name();
  if (size() == 1) all["_value_index"] = std::to_string(values_[0].entry().index);
  return all;
}

Dictionary Symbol::all_attributes() const {
  Dictionary all;
  for (const NodeId id : reached()) {
    for (const auto& [key, text] : dictionary_of(graph()[id]))
      all[graph()[id].name + "$" + key] = text;
  }
  return all;
}

Symbol Symbol::with_attributes(const Dictionary& changes) const {
  Graph& g = graph();
  NodeId id = sole_head();
  const std::vector<std::string_view> declared = g[id].op.attribute_names();
  Dictionary parsed;
  Dictionary others;
  for (const auto& change : changes) {
    (std::ranges::count(declared, change.first) > 0 ? parsed : others).insert(change);
  }
  if (!parsed.empty()) {
    Node changed = g[id];
    changed.op = changed.op.parse(parsed);
    std::vector<AnyValue> inputs;
    for (const Entry input : changed.inputs) {
      require(input.version == g.version(input.node) && !changed.has_effects(), changed,
              " cannot be added again, as that would change the order of effects");
      inputs.push_back(g.value(input));
    }
    id = detail::add_like(g, changed, inputs, {});
    for (const NodeId earlier : changed.after) g.control_edge(earlier, id);
  }
  for (const auto& [key, text] : others) {
    if (key == "name") {
      g.rename(id, text);
    } else {
      g.annotate(id, key, text);
    }
  }
  return parsed.empty() ? *this : Symbol(visible_values(g, id));
}

Symbol group(const std::vector<Symbol>& symbols) {
  std::vector<AnyValue> all;
  for (const Symbol& symbol : symbols) std::ranges::copy(symbol.values(), std::back_inserter(all));
  return Symbol(std::move(all));
}

Symbol compose(Graph& graph, const Op& op, const std::string& name,
               const std::vector<AnyValue>& positional, const Keywords& keywords,
               const Dictionary& annotations) {
  std::vector<AnyValue> inputs =
      detail::within([&] { return concat(op.name(), " ", in_quotes(name)); },
                     [&] { return arrange_arguments(op, positional, keywords); });
  const std::string full_name = graph.unique_name(op, name);
  const int required = op.input_count().value_or(op.sig().required_inputs());
  inputs.resize(std::max<std::size_t>(inputs.size(), required));
  for (int i = 0; i < required; ++i) {
    if (inputs[i]) continue;
    const std::string leaf = concat(full_name, "_", op.input_name(i));
    const bool is_written = op.sig().input(i).access == Port::Access::mutated;
    inputs[i] = is_written ? graph.variable(leaf, TensorType{}) : graph.input(leaf, {});
    for (const auto& [key, text] : annotations) graph.annotate(inputs[i].entry().node, key, text);
  }

  const NodeId id = graph.add_node(op, inputs, name);
  for (const auto& [key, text] : annotations) graph.annotate(id, key, text);
  const auto hook = op.record().input_annotations;
  for (int i = 0; hook != nullptr && i < std::ssize(inputs); ++i) {
    if (!inputs[i] || !is_named_leaf(inputs[i].node())) continue;
    for (const auto& [key, text] : hook(op.descriptor(), i)) {
      if (!inputs[i].node().annotations.contains(key))
        graph.annotate(inputs[i].entry().node, key, text);
    }
  }
  return Symbol(visible_values(graph, id));
}

Symbol splice(Graph& target, const Graph& source, const Keywords& arguments) {
  require(&target != &source, "a graph cannot be spliced into itself; splice a copy");
  for (const auto& [name, value] : arguments) {
    require(source.find_leaf(name).has_value(), "there is no input or variable named ",
            in_quotes(name));
  }
  const auto leaf = [&](const Node& node) {
    if (const auto given = arguments.find(node.name); given != arguments.end())
      return given->second;
    const std::optional<NodeId> own = target.find_leaf(node.name);
    return target.value({own ? *own : target.copy_node(node, {})});
  };
  std::vector<AnyValue> inputs;
  for (const NodeId id : source.inputs()) inputs.push_back(leaf(source[id]));
  return Symbol(
      detail::replay(source, target, inputs, [&](NodeId id, const std::vector<AnyValue>& in) {
        if (source[id].op.is<Variable>()) return std::vector{leaf(source[id])};
        // The node's old types hold only if those of its inputs are the same.
        const auto same = [&](AnyValue now, Entry then) {
          return !now || now.type() == source.type(then);
        };
        const bool unchanged = std::ranges::equal(in, source[id].inputs, same);
        return target.values(detail::add_like(
            target, source[id], in, unchanged ? source[id].outputs : std::vector<TensorType>()));
      }));
}

}  // namespace tenon
