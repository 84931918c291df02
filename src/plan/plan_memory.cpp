/// Memory planning. It gives each tensor an offset in one arena, so that a run allocates nothing.
/// Tensors share bytes if their lifetimes do not overlap, or if sharing saves work:
///
///     %a = MatMul(%x, %v)       offset 0       embedded in %c, so the Concat copies nothing
///     %b = MatMul(%x, %w)       offset 256     likewise
///     %c = Concat(%a, %b)       offset 0
///     %d = Relu(%c)             offset 0       in place, as this is the last read of %c
///     %e = Reshape(%d)          offset 0       a view
///
/// One walk over the schedule groups the tensors into buffers, and notes the lifetime of each.
/// `lay_out_arena` then finds their offsets. A buffer whose size is open gets a slot instead: one
/// of a few separate buffers that grow as runs need.

#include <algorithm>
#include <map>
#include <utility>

#include <tenon/pass/passes.hpp>

#include "core/size_table.hpp"
#include "graph/replay.hpp"
#include "op/body.hpp"
#include "ops/control/control.hpp"
#include "pass/nested.hpp"
#include "pass/whole.hpp"
#include "plan/arena.hpp"
#include "plan/probe.hpp"

namespace tenon {
namespace {

using Space = Placement::Space;

/// The memory of one tensor, of its views, and of the results that overwrite it in place.
struct Buffer {
  Placement place;
  detail::Lifetime life;
  int device;
  int reads_left = 0;
  /// If its size is open: a guess at its bytes, and whether the inputs' sizes tell them.
  double estimate = 0;
  bool is_sized_ahead = true;
  /// An input of a Concat may be embedded in its result, and a slice in its source. This is then
  /// the index of that larger buffer, and `offset` is the position within it.
  int whole = -1;
  std::int64_t offset = 0;
  bool has_parts = false;
  /// It is an embedded slice or holds one, so another tensor may still need its bytes.
  bool shares_with_slice = false;
  /// It is a value that a loop carries into its body, which may overwrite it after its last read.
  bool is_carried = false;
};

/// True for operators that may only rearrange elements, such as Slice and Concat. Their operands
/// can then share one buffer, which saves the copy.
bool only_rearranges(const Node& node) {
  return !node.op.record().along.attribute.empty() &&
         node.op.record().along.role == AxisRole::opaque;
}

/// Whether a node's copies write some element twice, as Pad does when it first fills its result.
bool overwrites_itself(const Node& node, const detail::RecycledVector<detail::Call>& copies) {
  std::int64_t excess = 0;
  for (const detail::Call& call : copies) excess += std::get<detail::CopyCall>(call).to.size();
  for (const TensorType& type : node.outputs) excess -= type.shape.element_count();
  return excess > 0;
}

class Planner {
 public:
  /// `carried` is that of the loop whose body this is.
  Planner(const Graph& graph, int carried)
      : graph_(graph),
        carried_(carried),
        reads_(detail::use_counts(graph)),
        buffer_of_(graph.entry_count()) {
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
    // A result is computed straight into the caller's output where it can be. Otherwise, as when
    // it is an input, a constant or another output too, lowering copies it there at the end.
    for (int i = 0; i < std::ssize(graph_.outputs()); ++i) {
      const Entry output = graph_.outputs()[i].entry;
      Buffer& held = buffer(output);
      if (!is_intermediate(held)) continue;
      held.life.last = step;
      if (held.whole < 0 && !held.has_parts && held.is_sized_ahead &&
          is_sized_ahead(graph_.type(output))) {
        held.place = {Space::output, i};
      }
    }
    for (Buffer& part : buffers_) {
      if (part.whole < 0) continue;
      embed_in_outermost(part);
      detail::Lifetime& life = buffers_[part.whole].life;
      life = {life.bytes, std::min(life.first, part.life.first),
              std::max(life.last, part.life.last)};
    }

    std::map<int, std::vector<Buffer*>> by_device;
    for (Buffer& each : buffers_) {
      if (each.place.space == Space::arena && each.whole < 0)
        by_device[each.device].push_back(&each);
    }
    for (const auto& [device, buffers] : by_device) append_to_arena(buffers);
    assign_slots();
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

  /// Buffers of open sizes take turns in slots, and a slot grows to the largest of its own. So they
  /// choose from the largest down, and no small one keeps a large one out of a slot that would fit.
  void assign_slots() {
    // A huge graph may need thousands, so only this many of the first and of the last are tried.
    constexpr std::size_t most_tried = 64;
    struct Slot {
      int device;
      /// The first step of each of its buffers, by the last.
      std::map<int, int> busy{};
    };
    std::vector<Buffer*> open;
    for (Buffer& each : buffers_) {
      if (each.place.space == Space::unplanned) open.push_back(&each);
    }
    const auto rank = [](const Buffer* each) { return std::pair(-each->estimate, each); };
    // A heap sort is the least code.
    std::ranges::make_heap(open, {}, rank);
    std::ranges::sort_heap(open, {}, rank);

    std::vector<Slot> slots;
    for (Buffer* each : open) {
      const auto is_free = [&](const Slot& slot) {
        const auto next = slot.busy.lower_bound(each->life.first);
        return slot.device == each->device &&
               (next == slot.busy.end() || next->second > each->life.last);
      };
      std::size_t i = 0;
      while (i < slots.size() && !is_free(slots[i]))
        i = i + 1 == most_tried ? std::max(most_tried, slots.size() - most_tried) : i + 1;
      if (i == slots.size()) slots.push_back({each->device});
      slots[i].busy.emplace(each->life.last, each->life.first);
      each->place.where = static_cast<std::int64_t>(i);
    }
  }

  static bool is_intermediate(const Buffer& held) {
    return held.place.space == Space::arena || held.place.space == Space::unplanned;
  }
  static bool is_sized_ahead(const TensorType& type) {
    return type.dtype && (type.is_static() || detail::example_of(type.shape));
  }

  int& index_of(Entry entry) { return buffer_of_[graph_.entry_index(entry)]; }
  Buffer& buffer(Entry entry) { return buffers_[index_of(entry)]; }

  /// Makes `whole` and `offset` refer to the outermost buffer, in `part` and in all between the
  /// two. This is path compression, so a long chain of Concats is followed only once.
  void embed_in_outermost(Buffer& part) {
    int outermost = part.whole;
    std::int64_t offset = part.offset;
    for (; buffers_[outermost].whole >= 0; outermost = buffers_[outermost].whole) {
      offset += buffers_[outermost].offset;
    }
    for (Buffer* inner = &part; inner->whole >= 0;) {
      offset -= std::exchange(inner->offset, offset);
      inner = &buffers_[std::exchange(inner->whole, outermost)];
    }
  }
  Placement place_of(const Buffer& part) const {
    if (part.whole < 0) return part.place;
    return {Space::arena, buffers_[part.whole].place.where + part.offset};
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
      plan_.in_place[entry] = input_to_reuse(id, i);
      if (plan_.in_place[entry] >= 0) {
        buffer_of_[entry] = index_of(node.inputs[plan_.in_place[entry]]);
      } else {
        buffer_of_[entry] = static_cast<int>(buffers_.size());
        Placement place = node.is_leaf() ? Placement{Space::constant, id} : Placement{};
        if (!type.is_static() && !node.is_leaf()) place = {Space::unplanned};
        buffers_.push_back(
            {place, {type.is_static() ? type.byte_size() : 0, step, step}, node.device});
        buffers_.back().is_carried = is_carried_input(id);
        if (!type.is_static()) {
          buffers_.back().estimate =
              detail::estimated_volume(type.shape) * size_of(type.dtype.value_or(DType::f32));
          buffers_.back().is_sized_ahead = is_sized_ahead(type);
        }
      }
      plan_.unplanned += type.is_static() ? 0 : 1;
      buffer({id, i}).reads_left += reads_[entry];
    }
    if (only_rearranges(node) && is_fixed(node)) elide_copies(id);
  }

  bool is_carried_input(NodeId id) const {
    return carried_ > 0 &&
           std::ranges::count(std::span(graph_.inputs()).subspan(detail::body_controls, carried_),
                              id) > 0;
  }
  /// Whether a tensor is a row of one of the loop's stacks, and so is best computed right there.
  bool is_stacked(Entry entry) const {
    const auto rows = std::span(graph_.outputs()).subspan(detail::body_controls + carried_);
    return std::ranges::count(rows, entry, &Graph::Output::entry) > 0;
  }

  bool is_fixed(const Node& node) const {
    const auto is_static = [&](Entry input) { return !input || graph_.type(input).is_static(); };
    return std::ranges::all_of(node.inputs, is_static) &&
           std::ranges::all_of(node.outputs, &TensorType::is_static);
  }

  /// If a node only copies contiguous blocks, this embeds each smaller buffer in the larger one.
  /// The source and target of the copy are then the same, and lowering leaves it out.
  void elide_copies(NodeId id) {
    const Node& node = graph_[id];
    const detail::RecycledVector<detail::Call> calls = detail::probe_calls(graph_, id);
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
        if (embed(target, source, from.address.offset))
          buffers_[target].shares_with_slice = buffers_[source].shares_with_slice = true;
      } else if (bytes == buffers_[source].life.bytes && is_dead(buffers_[source])) {
        embed(source, target, to.address.offset);
      }
    }
  }

  bool embed(int part, int whole, std::int64_t offset) {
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

  /// Whether nothing will read a buffer's present contents again.
  static bool is_dead(const Buffer& held) {
    return (is_intermediate(held) || held.is_carried) && held.reads_left == 0 &&
           !held.shares_with_slice;
  }

  /// The input whose buffer an output can share, or -1.
  int input_to_reuse(NodeId id, int output) {
    const Node& node = graph_[id];
    const detail::Body body = detail::body_of(node.op, graph_.registry());
    if (body == detail::Body::view) {
      const Entry viewed = node.inputs[0];
      const bool is_written = graph_.version(viewed.node) > 0;
      const bool is_elsewhere = graph_[viewed.node].device != node.device;
      return is_written || is_elsewhere ? -1 : 0;
    }
    const auto* fused = node.op.as<ops::Fused>();
    if (body == detail::Body::formula || (fused != nullptr && fused->is_elementwise())) {
      for (int i = 0; i < std::ssize(node.inputs); ++i) {
        if (can_overwrite(id, i, output)) return i;
      }
      return -1;
    }
    const auto may_overwrite = node.op.record().may_overwrite;
    for (int i = 0; i < node.port_count(); ++i) {
      if (may_overwrite == nullptr && i != node.op.sig().output(output).reuses) continue;
      if (node.inputs[i] && !is_shared(id, i, output) && can_overwrite(id, i, output) &&
          (may_overwrite == nullptr || may_overwrite(node.op.descriptor(), i))) {
        return i;
      }
    }
    return -1;
  }

  /// Whether an input's buffer is also behind another of the node's inputs, or an earlier output.
  bool is_shared(NodeId id, int input, int output) {
    const std::vector<Entry>& inputs = graph_[id].inputs;
    const auto is_same = [&](Entry other) {
      return other && index_of(other) == index_of(inputs[input]);
    };
    bool is_taken = std::ranges::count_if(inputs, is_same) > 1;
    for (int earlier = 0; earlier < output; ++earlier)
      is_taken = is_taken || is_same({id, earlier});
    return is_taken;
  }

  bool can_overwrite(NodeId id, int input, int output) {
    const Node& node = graph_[id];
    const Buffer& held = buffer(node.inputs[input]);
    if (held.is_carried && is_stacked({id, output})) return false;
    const TensorType& from = graph_.type(node.inputs[input]);
    const TensorType& to = node.outputs[output];
    return is_dead(held) && held.device == node.device &&
           node.access(input) == Port::Access::read && to.dtype && from.dtype == to.dtype &&
           from.shape.has_extents() && to.shape.has_extents() &&
           same_size(from.shape.volume(), to.shape.volume());
  }

  const Graph& graph_;
  int carried_;
  std::vector<int> reads_;
  std::vector<int> buffer_of_;
  std::vector<Buffer> buffers_;
  MemoryPlan plan_;
};

Graph with_memory_plan(Graph graph, int carried) {
  // The parts of a composite operator need memory too.
  graph = detail::with_named_calls_only(std::move(graph));
  graph = detail::transform_subgraphs_of(std::move(graph), [](const Op& holder, Graph nested) {
    const auto* loop = holder.as<ops::Loop>();
    return with_memory_plan(std::move(nested), loop != nullptr ? loop->carried : 0);
  });
  graph.attach(Planner(graph, carried).run());
  return graph;
}

}  // namespace

Graph passes::PlanMemory::operator()(Graph graph) const {
  return with_memory_plan(std::move(graph), 0);
}

}  // namespace tenon
