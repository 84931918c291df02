#include <algorithm>
#include <unordered_map>

#include <boost/container_hash/hash.hpp>

#include <tenon/graph/rebuild.hpp>
#include <tenon/pass/passes.hpp>

#include "op/attributes.hpp"
#include "pass/nested.hpp"

namespace tenon {
namespace {

/// Reads of a variable carry its version, so those on either side of a write differ.
struct Computation {
  Op op;
  int device;
  /// They may have been stated, and not follow from the rest.
  std::vector<TensorType> outputs;
  std::vector<Entry> inputs{};

  friend bool operator==(const Computation&, const Computation&) = default;
};

struct Hash {
  std::size_t operator()(const Computation& computation) const {
    const Op& op = computation.op;
    std::size_t seed = boost::hash_value(&op.record());
    for (const detail::AttributeInfo& info : op.record().attributes) {
      boost::hash_combine(seed, detail::hash(info.get(op.descriptor())));
    }
    for (const Entry input : computation.inputs) {
      boost::hash_combine(seed, std::hash<Entry>{}(input));
    }
    return seed;
  }
};

}  // namespace

Graph passes::MergeDuplicates::operator()(Graph graph) const {
  graph = detail::transform_subgraphs(std::move(graph), *this);
  std::unordered_map<Computation, NodeId, Hash> seen;
  return rebuild(graph, [&](Graph& target, NodeId id, const std::vector<AnyValue>& inputs) {
    const Node& node = graph[id];
    if (node.op.is<Variable>() || graph.is_pinned(id)) {
      return target.values(target.copy_node(node, inputs));
    }
    Computation key{node.op, node.device, node.outputs};
    for (const AnyValue& input : inputs) {
      const Entry entry = input.entry();
      key.inputs.push_back({entry.node, entry.index, target.version(entry.node)});
    }
    if (node.op.sig().traits.commutative) std::ranges::sort(key.inputs);
    const auto [found, is_new] = seen.try_emplace(std::move(key));
    if (is_new) found->second = target.copy_node(node, inputs);
    return target.values(found->second);
  });
}

}  // namespace tenon
