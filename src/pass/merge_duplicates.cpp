/// Common subexpression elimination. Nodes that apply the same operator to the same inputs become
/// one, and so do equal constants:
///
///     %a = Add(%x, %y)
///     %b = Add(%y, %x)    =>   %a = Add(%x, %y)
///     %c = Mul(%a, %b)         %c = Mul(%a, %a)

#include <algorithm>

#include <boost/container_hash/hash.hpp>
#include <boost/unordered/unordered_flat_map.hpp>

#include <tenon/graph/rebuild.hpp>
#include <tenon/pass/passes.hpp>

#include "graph/replay.hpp"
#include "op/attributes.hpp"
#include "ops/elementwise/half_note.hpp"
#include "pass/nested.hpp"

namespace tenon {
namespace {

/// Value numbering: it finds for each node the first one that computes the same.
class Originals {
 public:
  explicit Originals(const Graph& graph) : graph_(graph), originals_(graph.size()) {
    by_hash_.reserve(graph.size());
    for (const NodeId id : graph.order()) {
      const Op& op = graph[id].op;
      const bool is_unique = op.is<Input>() || op.is<Variable>() || graph.is_pinned(id);
      originals_[id] = is_unique ? id : find_or_add(id);
    }
  }

  NodeId operator[](NodeId id) const { return originals_[id]; }

 private:
  NodeId find_or_add(NodeId id) {
    const Node& node = graph_[id];
    const std::vector<Entry> inputs = inputs_of(node);
    for (std::size_t key = quick_hash(node.op, inputs);; key = rehash(key, node)) {
      const NodeId first = by_hash_.try_emplace(key, id).first->second;
      const Node& other = graph_[first];
      // The types of outputs may have been stated by the caller, so they need not be equal.
      if (first == id || (other.op == node.op && other.device == node.device &&
                          other.outputs == node.outputs && inputs_of(other) == inputs &&
                          detail::half_note_of(other) == detail::half_note_of(node))) {
        return first;
      }
    }
  }

  /// The inputs after merging. Each keeps its version, so two reads of a variable differ if there
  /// is a write between them.
  std::vector<Entry> inputs_of(const Node& node) const {
    std::vector<Entry> inputs = node.inputs;
    for (Entry& input : inputs) {
      if (input) input.node = originals_[input.node];
    }
    if (node.op.sig().traits.commutative) std::ranges::sort(inputs);
    return inputs;
  }

  /// This reads only the first bytes of a tensor, which tell most weights apart.
  static std::size_t quick_hash(const Op& op, const std::vector<Entry>& inputs) {
    std::size_t seed = boost::hash_value(&op.record());
    for (const detail::AttributeInfo& info : op.record().attributes) {
      boost::hash_combine(seed, detail::hash(info.get(op.descriptor())));
    }
    for (const Entry input : inputs) boost::hash_combine(seed, std::hash<Entry>{}(input));
    return seed;
  }

  /// The key to try after a collision. It takes in all of a constant, so that many which start
  /// alike, as sparse ones do, are not all compared with each other.
  static std::size_t rehash(std::size_t seed, const Node& node) {
    std::string_view bytes;
    if (const auto* constant = node.op.as<Constant>()) {
      const Tensor& value = constant->value;
      bytes = {reinterpret_cast<const char*>(value.data()),
               static_cast<std::size_t>(value.byte_size())};
    }
    boost::hash_combine(seed, std::hash<std::string_view>{}(bytes));
    return seed;
  }

  const Graph& graph_;
  std::vector<NodeId> originals_;
  boost::unordered_flat_map<std::size_t, NodeId> by_hash_;
};

}  // namespace

Graph passes::MergeDuplicates::operator()(Graph graph) const {
  graph = detail::transform_subgraphs(std::move(graph), *this);
  const Originals originals(graph);
  if (!detail::any_node(graph, [&](NodeId id) { return originals[id] != id; })) return graph;

  std::vector<NodeId> copies(graph.size());
  return rebuild(graph, [&](Graph& target, NodeId id, const std::vector<AnyValue>& inputs) {
    if (originals[id] == id) copies[id] = target.copy_node(graph[id], inputs);
    return target.values(copies[originals[id]]);
  });
}

}  // namespace tenon
