/// Turns a graph whose memory is planned into a plan, and binds the instructions of fixed sizes.

#include <algorithm>

#include <tenon/ops/control.hpp>

#include "core/heap_trimmer.hpp"
#include "core/limits.hpp"
#include "graph/infer.hpp"
#include "graph/open_sizes.hpp"
#include "graph/replay.hpp"
#include "graph/subgraphs.hpp"
#include "op/attributes.hpp"
#include "ops/control/control.hpp"
#include "ops/movement/open_sizes.hpp"
#include "runtime/binding/bind.hpp"
#include "runtime/guards.hpp"
#include "runtime/stages.hpp"

namespace tenon::detail {
namespace {

PlanInstruction::Kind kind_of(const Op& op) {
  using enum PlanInstruction::Kind;
  if (op.is<ReadSizes>()) return read_sizes;
  if (op.is<ops::If>()) return branch;
  if (op.is<ops::Loop>()) return loop;
  return op.is<ops::Tiled>() ? tiles : call;
}

/// Whether its sizes can only be told once the instructions before it have run.
bool needs_data(const PlanInstruction& instruction) {
  const auto is_read = [](const PlanInstruction::Attribute& each) {
    return !each.sizes && !each.place.is_constant;
  };
  const OpRecord& record = instruction.op->record();
  // Without a table no type has an expression, but shape rules tell the sizes of plain calls.
  const bool holds_plans =
      !instruction.bodies.empty() || (record.compose != nullptr && record.lower == nullptr);
  return instruction.kind == PlanInstruction::Kind::read_sizes ||
         std::ranges::any_of(instruction.attributes, is_read) ||
         (holds_plans && !std::ranges::all_of(instruction.outputs, &Place::is_sized_ahead));
}

/// The graphs would keep their constants alive.
std::shared_ptr<const Op> without_bodies(Op op, const PlanInstruction& instruction) {
  if (instruction.kind != PlanInstruction::Kind::call) {
    for (const auto& [name, body] : subgraphs(op)) op = op.with(name, Subgraph());
  }
  return std::make_shared<const Op>(std::move(op));
}

/// The steps hold what they need of a constant, which may be only its packed form.
void drop_constants(PlanInstruction& instruction) {
  for (std::optional<Place>& input : instruction.inputs) {
    if (input) input->address.constant.reset();
  }
  for (Place& output : instruction.outputs) output.address.constant.reset();
}

class PlanBuilder {
 public:
  /// A body runs on the `device` of its node. Its `constants` are those of its inputs that are.
  /// If it is a loop's, it has this many `carried` values.
  PlanBuilder(const Graph& graph, const Target& target, std::optional<int> device,
              bool is_for_saving, std::vector<Address> constants = {}, int carried = 0)
      : graph_(graph),
        memory_plan_(graph.analysis<MemoryPlan>()),
        target_(target),
        device_(device),
        is_for_saving_(is_for_saving),
        constants_(std::move(constants)),
        carried_(carried),
        extents_(graph.entry_count(), -1),
        plan_(std::make_shared<Plan>()) {}

  /// If the graph is `spent`, it loses each constant after the last node that reads it. So the
  /// weights are not all there both plain and packed.
  std::shared_ptr<Plan> build(Graph* spent = nullptr) && {
    plan_->outputs.resize(graph_.outputs().size());
    plan_->variables.resize(graph_.variables().size());
    for (const NodeId id : graph_.inputs()) add_input(id);
    for (std::size_t i = 0; i < graph_.variables().size(); ++i) add_variable(i);
    divide_arena();

    const std::vector<bool> is_needed = needed_nodes();
    HeapTrimmer heap;
    const std::vector<NodeId> order = graph_.order();
    const std::vector<NodeId> last_readers = last_readers_of_constants(order);
    for (const NodeId id : order) {
      if (is_needed[id]) add_node(id);
      for (const Entry input : graph_[id].inputs) {
        const NodeId constant = constant_under(input);
        if (spent == nullptr || constant < 0 || last_readers[constant] != id) continue;
        const std::weak_ptr<std::byte> elements = take_constant(*spent, constant).storage();
        if (elements.expired()) heap.has_freed(graph_.type({constant}).byte_size());
      }
    }
    for (std::size_t i = 0; i < graph_.outputs().size(); ++i) add_output(i);

    const auto first_late = std::ranges::find_if(
        plan_->instructions,
        [](const PlanInstruction& each) { return each.is_open() && needs_data(each); });
    plan_->bound_ahead = first_late - plan_->instructions.begin();
    check_memory();
    return std::move(plan_);
  }

 private:
  /// One back end serves all devices.
  int device_of(const Node& node) const {
    if (device_ || target_.devices.size() == 1) return device_.value_or(0);
    require(node.device < std::ssize(target_.devices), node, ": it is on device ", node.device,
            ", but there are ", target_.devices.size(), " back ends");
    return node.device;
  }
  int memory_of(NodeId id) const { return target_.memory_of[device_of(graph_[id])]; }

  /// The Constant node that a tensor is, or is a view of. It is -1 for any other tensor.
  NodeId constant_under(Entry entry) const {
    if (!entry) return -1;
    const auto [space, where] = memory_plan_.placements[graph_.entry_index(entry)];
    return space == Placement::Space::constant ? static_cast<NodeId>(where) : -1;
  }

  /// By node. It is -1 for a constant that is an output.
  std::vector<NodeId> last_readers_of_constants(const std::vector<NodeId>& order) const {
    std::vector<NodeId> readers(graph_.size());
    const auto note = [&](Entry entry, NodeId reader) {
      if (const NodeId constant = constant_under(entry); constant >= 0) readers[constant] = reader;
    };
    for (const NodeId id : order) {
      for (const Entry input : graph_[id].inputs) note(input, id);
    }
    for (const auto& [name, entry] : graph_.outputs()) note(entry, -1);
    return readers;
  }

  /// A place with no address yet.
  Place typed_place(Entry entry) {
    Place place{graph_.type(entry), {}, memory_of(entry.node)};
    if (place.type.is_static()) return place;
    int& extent = extents_[graph_.entry_index(entry)];
    if (extent < 0) extent = plan_->extent_count++;
    place.extent = extent;
    place.is_sized_ahead = place.type.dtype && example_of(place.type.shape);
    return place;
  }

  Place place_of(Entry entry) {
    Place place = typed_place(entry);
    const auto [space, where] = memory_plan_.placements[graph_.entry_index(entry)];
    const int number = static_cast<int>(where);
    switch (space) {
      using enum Placement::Space;
      case arena: place.address = {arena_buffer, where - arena_starts_[place.memory]}; break;
      case output: place.address = {plan_->first_output_buffer() + number}; break;
      case variable: place.address = {plan_->first_variable_buffer() + number}; break;
      case constant:
        place.address.constant = graph_[number].op.as<Constant>()->value.storage();
        break;
      case input:
        place.address = {first_input_buffer + number};
        if (number < std::ssize(constants_) && constants_[number].constant)
          place.address = constants_[number];
        break;
      case unplanned:
        place.address = {plan_->first_slot_buffer() + number};
        plan_->slot_count = std::max(plan_->slot_count, number + 1);
    }
    place.is_constant = static_cast<bool>(place.address.constant);
    return place;
  }

  void add_input(NodeId id) {
    Place place = typed_place({id});
    place.address = {first_input_buffer + static_cast<int>(plan_->inputs.size())};
    plan_->inputs.push_back({graph_[id].name, std::move(place)});
  }

  void add_variable(std::size_t i) {
    const Node& node = graph_[graph_.variables()[i]];
    const TensorType& type = node.outputs[0];
    require(!device_, "a subgraph cannot have variables of its own");
    require(type.is_static(), node, ": its shape and type must be known, but it is ", type);
    check_limit(target_.registry.limits(), &Limits::memory_bytes, type.byte_size());
    plan_->variables[i] = {node.name, place_of({graph_.variables()[i]})};
    plan_->initial_values.push_back(node.op.as<Variable>()->initial);
  }

  /// Gives each memory the part of the graph's arena that its devices use.
  void divide_arena() {
    const std::size_t count = target_.memories.size();
    arena_starts_.assign(count, memory_plan_.arena_bytes);
    std::vector<std::int64_t> ends(count);
    for (NodeId id = 0; id < graph_.size(); ++id) {
      const int memory = memory_of(id);
      for (int i = 0; i < std::ssize(graph_[id].outputs); ++i) {
        const Placement place = memory_plan_.placements[graph_.entry_index({id, i})];
        const TensorType& type = graph_.type({id, i});
        // An open one is a view of another, which has the sizes.
        if (place.space != Placement::Space::arena || !type.is_static()) continue;
        arena_starts_[memory] = std::min(arena_starts_[memory], place.where);
        ends[memory] = std::max(ends[memory], place.where + type.byte_size());
      }
    }
    for (std::size_t memory = 0; memory < count; ++memory) {
      const std::int64_t bytes = std::max<std::int64_t>(ends[memory] - arena_starts_[memory], 0);
      plan_->memories.push_back({round_up(bytes, alignment)});
    }
  }

  /// Leaves need no instruction. Nor do sizes that only attributes read, which binding works out.
  std::vector<bool> needed_nodes() const {
    std::vector<bool> is_needed(graph_.size());
    for (NodeId id = 0; id < graph_.size(); ++id) {
      const Node& node = graph_[id];
      is_needed[id] = !node.is_leaf() && !node.op.is<Sizes>();
      for (const Entry input : std::span(node.inputs).first(node.port_count())) {
        if (input && graph_[input.node].op.is<Sizes>()) is_needed[input.node] = true;
      }
    }
    for (const auto& [name, entry] : graph_.outputs())
      is_needed[entry.node] = !graph_[entry.node].is_leaf();
    return is_needed;
  }

  void add_node(NodeId id) {
    const Node& node = graph_[id];
    PlanInstruction instruction{kind_of(node.op),
                                concat(operators_of(node.op), " ", in_quotes(node.name)),
                                device_of(node), memory_of(id)};
    for (int i = 0; i < std::ssize(node.inputs); ++i) {
      const Entry input = node.inputs[i];
      if (i < node.port_count()) {
        instruction.inputs.push_back(input ? std::optional(place_of(input)) : std::nullopt);
        continue;
      }
      const Op& source = graph_[input.node].op;
      instruction.attributes.push_back(
          {place_of(input), source.is<Sizes>() ? std::optional(source) : std::nullopt});
    }
    for (int i = 0; i < std::ssize(node.outputs); ++i)
      instruction.outputs.push_back(place_of({id, i}));
    within([&] { return to_string(node); },
           [&] {
             add_bodies(id, instruction);
             add(std::move(instruction), node.op);
           });
  }

  /// A result that was not computed in the caller's memory is copied there, if that exists in time.
  void add_output(std::size_t i) {
    const auto& [name, entry] = graph_.outputs()[i];
    const Place result = place_of(entry);
    Place& output = (plan_->outputs[i] = {name, result}).place;
    if (!result.is_sized_ahead || takes_over_input(i)) return;
    output.address = {plan_->first_output_buffer() + static_cast<int>(i)};
    output.is_constant = false;
    if (output.address == result.address) return;
    add({.label = concat("Identity ", in_quotes(name)),
         .device = device_of(graph_[entry.node]),
         .memory = result.memory,
         .inputs = {result},
         .outputs = {output}},
        ops::Identity{});
  }

  /// Whether a loop's next carried value stays in the memory of one that the body was given. The
  /// loop then passes that memory on. Only one result can have it.
  bool takes_over_input(std::size_t output) const {
    const auto is_carried = [&](auto i) {
      return std::cmp_greater_equal(i, body_controls) && std::cmp_less(i, body_controls + carried_);
    };
    const Address& address = plan_->outputs[output].place.address;
    const auto is_there = [&](const NamedPlace& other) { return other.place.address == address; };
    return is_carried(output) && !address.constant &&
           is_carried(address.buffer - first_input_buffer) &&
           std::ranges::none_of(std::span(plan_->outputs).first(output), is_there);
  }

  void add(PlanInstruction instruction, const Op& op) {
    if (instruction.memory != host_memory && needs_host(op, target_, instruction.device)) {
      plan_->fallbacks.push_back(instruction.label);
    }
    const auto writes = [](const Port& port) { return port.access == Port::Access::mutated; };
    instruction.has_effects =
        Node{op, ""}.has_effects() || std::ranges::any_of(op.sig().inputs, writes);
    if (const auto* loop = op.as<ops::Loop>()) instruction.can_break = !never_breaks(*loop->body);
    const bool is_fixed = has_fixed_sizes(instruction, op);
    if (!is_fixed) instruction.is_checked_by_guards = is_checked_by_guards(instruction, op);
    if (!is_fixed || is_for_saving_) instruction.op = without_bodies(op, instruction);
    if (is_fixed) {
      bind_once(target_, *plan_, instruction, op);
      if (instruction.binding->steps.empty() && !instruction.binding->control) return;
      if (!is_for_saving_) drop_constants(instruction);
    }
    plan_->instructions.push_back(std::move(instruction));
  }

  void add_bodies(NodeId id, PlanInstruction& instruction) {
    const Op& op = graph_[id].op;
    // `is_given_whole(i)` says whether the body's input `i` is the node's argument itself.
    const auto add_body = [&](const Graph& body, const auto& is_given_whole, int carried = 0) {
      std::vector<Address> constants(body.inputs().size());
      const std::size_t first = instruction.inputs.size() - constants.size();
      for (std::size_t i = 0; i < constants.size(); ++i) {
        const std::optional<Place>& input = instruction.inputs[first + i];
        if (input && is_given_whole(i)) constants[i] = input->address;
      }
      instruction.bodies.push_back(
          PlanBuilder(body, target_, instruction.device, is_for_saving_, constants, carried)
              .build());
      const std::vector<std::string>& inner = instruction.bodies.back()->fallbacks;
      plan_->fallbacks.insert(plan_->fallbacks.end(), inner.begin(), inner.end());
    };
    if (const auto* branch = op.as<ops::If>()) {
      for (const Subgraph& each : {branch->then_branch, branch->else_branch}) {
        if (const std::shared_ptr<Plan> invalid = failing_plan(each, id)) {
          instruction.bodies.push_back(invalid);
        } else {
          add_body(*each, [](std::size_t /*input*/) { return true; });
        }
      }
    } else if (const auto* loop = op.as<ops::Loop>()) {
      const auto is_kept = [&](std::size_t i) {
        return std::cmp_greater_equal(i, body_controls + loop->carried);
      };
      add_body(*loop->body, is_kept, loop->carried);
    } else if (const auto* tiled = op.as<ops::Tiled>()) {
      const auto is_whole = [&](std::size_t i) { return tiled->input_axes[i] < 0; };
      add_body(*tiled->body, is_whole);
      if (tiled->size % tiled->step != 0) add_body(*tiled->rest, is_whole);
    }
  }

  /// Null unless the branch is invalid for the inputs of its node.
  std::shared_ptr<Plan> failing_plan(const Subgraph& branch, NodeId id) const try {
    specialise(branch, graph_.ports(id));
    return nullptr;
  } catch (const Error& error) {
    auto plan = std::make_shared<Plan>();
    plan->memories.resize(target_.memories.size());
    plan->failure = error.what();
    return plan;
  }

  void check_memory() const {
    std::int64_t total = 0;
    for (const Plan::Memory& memory : plan_->memories) total = checked_add(total, memory.bytes());
    for (const auto* places : {&plan_->inputs, &plan_->outputs, &plan_->variables}) {
      for (const auto& [name, place] : *places) {
        if (!place.is_open() && !device_) total = checked_add(total, place.type.byte_size());
      }
    }
    check_limit(target_.registry.limits(), &Limits::memory_bytes, total);
  }

  const Graph& graph_;
  const MemoryPlan& memory_plan_;
  const Target& target_;
  std::optional<int> device_;
  bool is_for_saving_;
  std::vector<Address> constants_;
  int carried_;
  /// By `entry_index`: `Place::extent`.
  std::vector<int> extents_;
  /// By memory: where its part of the graph's arena starts.
  std::vector<std::int64_t> arena_starts_;
  std::shared_ptr<Plan> plan_;
};

}  // namespace

std::shared_ptr<Plan> plan_of(Graph graph, const Target& target, std::optional<int> device) {
  const bool is_for_saving = graph.attributes().contains(for_saving_key);
  std::shared_ptr<Plan> plan = PlanBuilder(graph, target, device, is_for_saving).build(&graph);
  plan->sizes = size_table_of(graph);
  return plan;
}

}  // namespace tenon::detail
