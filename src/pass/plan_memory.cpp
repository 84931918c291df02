#include <algorithm>

#include <tenon/ops/structural.hpp>
#include <tenon/pass/passes.hpp>

#include "graph/replay.hpp"
#include "op/body.hpp"
#include "pass/arena.hpp"
#include "pass/nested.hpp"

namespace tenon {
namespace {

using Space = Placement::Space;

/// Storage that one tensor has to itself, or shares with its views and in-place successors.
struct Buffer {
  Placement place;
  detail::Lifetime life;
  int reads_left = 0;
};

class Planner {
 public:
  explicit Planner(const Graph& graph)
      : graph_(graph), reads_(detail::use_counts(graph)), buffer_of_(graph.entry_count()) {
    for (NodeId id = 0; id < graph.size(); ++id) {
      for (int i = 0; i < std::ssize(graph[id].inputs); ++i) {
        const Entry input = graph[id].inputs[i];
        if (input && graph[id].access(i) == Port::Access::unread)
          --reads_[graph.entry_index(input)];
      }
    }
  }

  MemoryPlan run() {
    int step = 0;
    for (const NodeId id : graph_.order()) {
      detail::within([&] { return to_string(graph_[id]); }, [&] { visit(id, step++); });
    }
    place_leaves(graph_.inputs(), Space::input);
    place_leaves(graph_.variables(), Space::variable);
    // An output that another output, an input or a constant already holds gets copied at the end.
    for (int i = 0; i < std::ssize(graph_.outputs()); ++i) {
      Placement& place = buffer(graph_.outputs()[i].entry).place;
      if (place.space == Space::arena) place = {Space::output, i};
    }

    std::vector<detail::Lifetime> blocks;
    for (const Buffer& each : buffers_) {
      if (each.place.space == Space::arena) blocks.push_back(each.life);
    }
    const detail::ArenaLayout layout = detail::lay_out_arena(blocks);
    auto offset = layout.offsets.begin();
    for (Buffer& each : buffers_) {
      if (each.place.space == Space::arena) each.place.where = *offset++;
    }
    MemoryPlan plan{{}, layout.bytes, detail::peak_live_bytes(blocks)};
    for (const int index : buffer_of_) plan.placements.push_back(buffers_[index].place);
    return plan;
  }

 private:
  int& index_of(Entry entry) { return buffer_of_[graph_.entry_index(entry)]; }
  Buffer& buffer(Entry entry) { return buffers_[index_of(entry)]; }

  void place_leaves(const std::vector<NodeId>& leaves, Space space) {
    for (int i = 0; i < std::ssize(leaves); ++i) buffer({leaves[i]}).place = {space, i};
  }

  void visit(NodeId id, int step) {
    const Node& node = graph_[id];
    require(node.op.deferred_count() == 0, "its ", detail::join(node.op.deferred(), " and "),
            " must be known before it runs; a Model compiles for the values of its inputs");
    for (int i = 0; i < std::ssize(node.inputs); ++i) {
      if (!node.inputs[i] || node.access(i) == Port::Access::unread) continue;
      --buffer(node.inputs[i]).reads_left;
      buffer(node.inputs[i]).life.last = step;
    }
    for (int i = 0; i < std::ssize(node.outputs); ++i) {
      require(node.outputs[i].is_static(),
              "its shape and type must be known to plan memory, but it is ", node.outputs[i]);
      if (const Entry donor = donor_of(node)) {
        index_of({id, i}) = index_of(donor);
      } else {
        index_of({id, i}) = static_cast<int>(buffers_.size());
        const Placement place = node.is_leaf() ? Placement{Space::constant, id} : Placement{};
        buffers_.push_back({place, {node.outputs[i].byte_size(), step, step}});
      }
      buffer({id, i}).reads_left += reads_[graph_.entry_index({id, i})];
    }
  }

  /// The input whose buffer the node's output can share, if any.
  Entry donor_of(const Node& node) {
    const detail::Body body = detail::body_of(node.op, graph_.registry());
    if (body == detail::Body::view) {
      const bool is_written = graph_.version(node.inputs[0].node) > 0;
      return is_written ? Entry() : node.inputs[0];
    }
    const auto* fused = node.op.as<ops::Fused>();
    if (body != detail::Body::formula && (fused == nullptr || !fused->is_elementwise())) return {};
    const auto found = std::ranges::find_if(node.inputs, [&](Entry input) {
      const Buffer& held = buffer(input);
      return held.place.space == Space::arena && held.reads_left == 0 &&
             graph_.type(input).dtype == node.outputs[0].dtype &&
             held.life.bytes == node.outputs[0].byte_size();
    });
    return found == node.inputs.end() ? Entry() : *found;
  }

  const Graph& graph_;
  std::vector<int> reads_;
  std::vector<int> buffer_of_;
  std::vector<Buffer> buffers_;
};

bool has_compositions(const Graph& graph) {
  for (NodeId id = 0; id < graph.size(); ++id) {
    if (detail::body_of(graph[id].op, graph.registry()) == detail::Body::composition) return true;
  }
  return false;
}

}  // namespace

Graph passes::PlanMemory::operator()(Graph graph) const {
  // Their parts need places too. Without an evaluator, folding does little more than expand them.
  if (has_compositions(graph)) graph = fold_with(nullptr)(graph);
  graph = detail::transform_subgraphs(std::move(graph), *this);
  graph.attach(Planner(graph).run());
  return graph;
}

}  // namespace tenon
