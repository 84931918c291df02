#include <algorithm>
#include <map>

#include <tenon/ops/structural.hpp>
#include <tenon/pass/passes.hpp>

#include "graph/replay.hpp"
#include "op/body.hpp"
#include "pass/arena.hpp"
#include "pass/fold.hpp"
#include "pass/nested.hpp"
#include "pass/probe.hpp"

namespace tenon {
namespace {

using Space = Placement::Space;

/// Storage that one tensor has to itself, or shares with its views and in-place successors.
struct Buffer {
  Placement place;
  detail::Lifetime life;
  int device;
  int reads_left = 0;
  /// The buffer that it lies within, if it is a part of a concatenation or a slice, and where.
  int whole = -1;
  std::int64_t offset = 0;
  bool has_parts = false;
  /// It is a slice or has one, so that another tensor may still need its bytes.
  bool is_lent = false;
};

/// Slices and concatenations are among these.
bool may_only_move(const Node& node) {
  return !node.op.record().along.attribute.empty() &&
         node.op.record().along.role == AxisRole::opaque;
}

/// Whether a node's copies write some element twice, as when a fill comes first.
bool overwrites_itself(const Node& node, const std::vector<detail::Call>& copies) {
  std::int64_t excess = 0;
  for (const detail::Call& call : copies) excess += std::get<detail::CopyCall>(call).to.size();
  for (const TensorType& type : node.outputs)
    excess -= type.is_static() ? type.shape.element_count() : 0;
  return excess > 0;
}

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
    plan_.in_place.resize(graph_.entry_count());
    int step = 0;
    for (const NodeId id : graph_.order()) {
      detail::within([&] { return to_string(graph_[id]); }, [&] { visit(id, step++); });
    }
    place_leaves(graph_.inputs(), Space::input);
    place_leaves(graph_.variables(), Space::variable);
    // An output that another output, an input or a constant already holds gets copied at the end.
    for (int i = 0; i < std::ssize(graph_.outputs()); ++i) {
      Buffer& held = buffer(graph_.outputs()[i].entry);
      if (held.place.space != Space::arena) continue;
      held.life.last = step;
      if (held.whole < 0 && !held.has_parts) held.place = {Space::output, i};
    }
    for (Buffer& part : buffers_) {
      detail::Lifetime& life = outermost(part).life;
      life = {life.bytes, std::min(life.first, part.life.first),
              std::max(life.last, part.life.last)};
    }

    std::map<int, std::vector<Buffer*>> by_device;
    for (Buffer& each : buffers_) {
      if (each.place.space == Space::arena && each.whole < 0)
        by_device[each.device].push_back(&each);
    }
    for (const auto& [device, buffers] : by_device) append_to_arena(buffers);
    for (const int index : buffer_of_) plan_.placements.push_back(place_of(buffers_[index]));
    return std::move(plan_);
  }

 private:
  void append_to_arena(const std::vector<Buffer*>& buffers) {
    std::vector<detail::Lifetime> blocks(buffers.size());
    std::ranges::transform(buffers, blocks.begin(), &Buffer::life);
    const detail::ArenaLayout layout = detail::lay_out_arena(blocks);
    for (std::size_t i = 0; i < buffers.size(); ++i)
      buffers[i]->place.where = plan_.arena_bytes + layout.offsets[i];
    plan_.arena_bytes = detail::checked_add(plan_.arena_bytes, layout.bytes);
    plan_.live_bytes += detail::peak_live_bytes(blocks);
  }

  int& index_of(Entry entry) { return buffer_of_[graph_.entry_index(entry)]; }
  Buffer& buffer(Entry entry) { return buffers_[index_of(entry)]; }

  Buffer& outermost(Buffer& part) {
    return part.whole < 0 ? part : outermost(buffers_[part.whole]);
  }
  Placement place_of(const Buffer& part) const {
    if (part.whole < 0) return part.place;
    return {Space::arena, place_of(buffers_[part.whole]).where + part.offset};
  }

  void place_leaves(const std::vector<NodeId>& leaves, Space space) {
    for (int i = 0; i < std::ssize(leaves); ++i) buffer({leaves[i]}).place = {space, i};
  }

  void visit(NodeId id, int step) {
    const Node& node = graph_[id];
    for (int i = 0; i < std::ssize(node.inputs); ++i) {
      if (!node.inputs[i] || node.access(i) == Port::Access::unread) continue;
      --buffer(node.inputs[i]).reads_left;
      buffer(node.inputs[i]).life.last = step;
    }
    for (int i = 0; i < std::ssize(node.outputs); ++i) {
      const int entry = graph_.entry_index({id, i});
      const TensorType& type = node.outputs[i];
      plan_.in_place[entry] = type.is_static() ? donor_of(id, i) : -1;
      if (plan_.in_place[entry] >= 0) {
        buffer_of_[entry] = index_of(node.inputs[plan_.in_place[entry]]);
      } else {
        buffer_of_[entry] = static_cast<int>(buffers_.size());
        Placement place = node.is_leaf() ? Placement{Space::constant, id} : Placement{};
        if (!type.is_static()) place = {Space::unplanned};
        buffers_.push_back(
            {place, {type.is_static() ? type.byte_size() : 0, step, step}, node.device});
      }
      plan_.unplanned += type.is_static() ? 0 : 1;
      buffer({id, i}).reads_left += reads_[entry];
    }
    if (may_only_move(node)) spare_copies(id);
  }

  /// Where a node only copies contiguous parts, each may as well lie within its whole.
  void spare_copies(NodeId id) {
    const Node& node = graph_[id];
    const std::vector<detail::Call> calls = detail::probe_calls(graph_, id);
    const auto is_contiguous = [](const detail::Call& call) {
      const auto* copy = std::get_if<detail::CopyCall>(&call);
      return copy != nullptr && copy->from.is_dense() && copy->to.is_dense() &&
             copy->to.address.buffer > 0;
    };
    if (!std::ranges::all_of(calls, is_contiguous) || overwrites_itself(node, calls)) return;
    for (const detail::Call& call : calls) {
      const auto& [from, to] = std::get<detail::CopyCall>(call);
      if (from.address.buffer == 0) continue;
      const int source = index_of(node.inputs[from.address.buffer - 1]);
      const int target =
          index_of({id, to.address.buffer - 1 - static_cast<int>(node.inputs.size())});
      const std::int64_t bytes = to.size() * size_of(to.dtype);
      if (bytes == buffers_[target].life.bytes) {
        if (nest(target, source, from.address.offset))
          buffers_[target].is_lent = buffers_[source].is_lent = true;
      } else if (bytes == buffers_[source].life.bytes && can_give_up(buffers_[source])) {
        nest(source, target, to.address.offset);
      }
    }
  }

  bool nest(int part, int whole, std::int64_t offset) {
    Buffer& inner = buffers_[part];
    Buffer& outer = buffers_[whole];
    if (inner.place.space != Space::arena || outer.place.space != Space::arena ||
        inner.whole >= 0 || inner.device != outer.device || offset % detail::alignment != 0) {
      return false;
    }
    inner.whole = whole;
    inner.offset = offset;
    return outer.has_parts = true;
  }

  /// Whether no tensor needs what it holds any more.
  static bool can_give_up(const Buffer& held) {
    return held.place.space == Space::arena && held.reads_left == 0 && !held.is_lent;
  }

  /// The input whose buffer an output can share, or -1.
  int donor_of(NodeId id, int output) {
    const Node& node = graph_[id];
    const detail::Body body = detail::body_of(node.op, graph_.registry());
    if (body == detail::Body::view) {
      const Entry viewed = node.inputs[0];
      const bool is_written = graph_.version(viewed.node) > 0;
      const bool is_elsewhere = graph_[viewed.node].device != node.device;
      return is_written || is_elsewhere || !graph_.type(viewed).is_static() ? -1 : 0;
    }
    const auto* fused = node.op.as<ops::Fused>();
    if (body == detail::Body::formula || (fused != nullptr && fused->is_elementwise())) {
      for (int i = 0; i < std::ssize(node.inputs); ++i) {
        if (can_overwrite(node, i, output)) return i;
      }
      return -1;
    }
    // A kernel has promised this of one input, not of the same memory under another port.
    const int named = node.op.sig().output(output).reuses;
    if (named < 0 || named >= node.port_count() || !node.inputs[named]) return -1;
    const auto is_same = [&](Entry other) {
      return other && index_of(other) == index_of(node.inputs[named]);
    };
    bool is_taken = std::ranges::count_if(node.inputs, is_same) > 1;
    for (int earlier = 0; earlier < output; ++earlier)
      is_taken = is_taken || is_same({id, earlier});
    return !is_taken && can_overwrite(node, named, output) ? named : -1;
  }

  bool can_overwrite(const Node& node, int input, int output) {
    const Buffer& held = buffer(node.inputs[input]);
    return can_give_up(held) && held.device == node.device &&
           node.access(input) == Port::Access::read &&
           graph_.type(node.inputs[input]).dtype == node.outputs[output].dtype &&
           held.life.bytes == node.outputs[output].byte_size();
  }

  const Graph& graph_;
  std::vector<int> reads_;
  std::vector<int> buffer_of_;
  std::vector<Buffer> buffers_;
  MemoryPlan plan_;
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
  if (has_compositions(graph)) graph = detail::fold_with(nullptr, graph);
  graph = detail::transform_subgraphs(std::move(graph), *this);
  graph.attach(Planner(graph).run());
  return graph;
}

}  // namespace tenon
