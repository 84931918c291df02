#include <algorithm>

#include <tenon/ops/structural.hpp>
#include <tenon/runtime/compile.hpp>

#include "core/limits.hpp"
#include "engine/work.hpp"
#include "op/attributes.hpp"
#include "op/body.hpp"
#include "op/lowering.hpp"
#include "runtime/control.hpp"
#include "runtime/interface.hpp"
#include "runtime/kernel_step.hpp"
#include "runtime/shortcuts/operators.hpp"
#include "runtime/staging.hpp"
#include "runtime/tiles.hpp"

namespace tenon {
namespace {

using detail::Address;
using detail::Arenas;
using detail::Frame;
using detail::host_memory;
using detail::Located;
using detail::Operand;
using detail::Step;
using detail::Task;

/// Where the tensors of one graph are. A subgraph's are in its node's operands and scratch space.
struct Places {
  Arenas arenas;
  std::vector<Address> inputs{};
  std::vector<Address> outputs{};
  std::vector<Address> variables{};
  /// A subgraph runs where its node does.
  std::optional<int> device{};
};

/// One node on its way to steps.
struct Job {
  const Node& node;
  const Registry& registry;
  int device;
  std::vector<std::optional<Located>> inputs{};
  std::vector<Located> outputs{};
  Arenas arenas;
  double flops = 0;

  /// A node that only moves data reads no more than it writes.
  std::int64_t bytes() const {
    const auto bytes_of = [](const Located& each) {
      return each.operand.size() * size_of(each.operand.dtype);
    };
    std::int64_t written = 0;
    std::int64_t read = 0;
    for (const Located& output : outputs) written += bytes_of(output);
    for (const std::optional<Located>& input : inputs) read += input ? bytes_of(*input) : 0;
    return written + (flops > 0 ? read : std::min(read, written));
  }
};

void check_complete(const Node& node) {
  constexpr std::string_view advice = "; a Model runs graphs whose sizes vary or depend on data";
  if (node.op.deferred_count() > 0) {
    fail(node, ": its ", detail::join(node.op.deferred(), " and "), " must be known before it runs",
         advice);
  }
  for (const TensorType& type : node.outputs) {
    require(type.is_static(), node, ": its shape and type must be known before it runs, but it is ",
            type, advice);
  }
}

void check_complete(const Graph& graph) {
  for (NodeId id = 0; id < graph.size(); ++id) check_complete(graph[id]);
}

/// Whether running it would change nothing.
bool is_idle(const Node& node, const detail::NodeOperands& operands) {
  const auto is_empty = [](const Operand& output) { return output.size() == 0; };
  return !operands.outputs.empty() && std::ranges::all_of(operands.outputs, is_empty) &&
         !node.has_effects();
}

std::string operators_of(const Op& op) {
  const auto* fused = op.as<ops::Fused>();
  if (fused == nullptr) return std::string(op.name());
  std::vector<std::string> parts;
  for (const NodeId id : fused->body->order()) {
    if (!(*fused->body)[id].is_leaf()) parts.push_back(operators_of((*fused->body)[id].op));
  }
  return detail::join(parts, "+");
}

std::string label_of(const Node& node) {
  if (!node.op.is<ops::Fused>()) return to_string(node);
  return operators_of(node.op) + " " + detail::in_quotes(node.name);
}

/// Turns nodes into a plan's tasks, and notes in the plan what those need.
class Dispatcher {
 public:
  Dispatcher(const std::vector<Backend>& devices, const Limits& limits, detail::Plan& plan)
      : devices_(devices), limits_(limits), plan_(plan) {
    plan.memories = {{}};
    for (const Backend& backend : devices) {
      const auto device = backend.engines().device();
      const auto known = std::ranges::find(plan.memories, device, &detail::Plan::Memory::device);
      memories_.push_back(static_cast<int>(known - plan.memories.begin()));
      if (known == plan.memories.end()) plan.memories.push_back({device});
    }
  }

  /// Its position among the back ends. One back end serves all devices.
  int device_of(const Node& node) const {
    if (devices_.size() == 1) return 0;
    require(node.device < std::ssize(devices_), node, ": it is on device ", node.device,
            ", but there are ", devices_.size(), " back ends");
    return node.device;
  }
  /// Gives an input, an output or a variable a buffer of its own.
  Address add_buffer(const Graph& graph, Entry entry) {
    const Node& node = graph[entry.node];
    plan_.buffers.push_back({memories_[device_of(node)], graph.type(entry).byte_size()});
    buffer_bytes_ = detail::checked_add(buffer_bytes_, plan_.buffers.back().bytes);
    return {.buffer = static_cast<int>(plan_.buffers.size())};
  }
  /// Whether the host takes part in what a device was given.
  bool waits() const { return waits_; }

  std::vector<Task> lower_graph(const Graph& graph, Places places) {
    const auto device = [&](NodeId id) {
      return places.device ? *places.device : device_of(graph[id]);
    };
    const std::vector<std::int64_t> starts = reserve_arenas(graph, device, places.arenas);
    const auto locate = [&](Entry entry) -> Located {
      const int memory = memories_[device(entry.node)];
      const Placement place = graph.analysis<MemoryPlan>().placements[graph.entry_index(entry)];
      const TensorType& type = graph.type(entry);
      return {{address(graph, places, starts[memory], place), type.element(), type.shape.sizes()},
              memory};
    };

    std::vector<Task> tasks;
    const auto add_task = [&](Job job) {
      std::vector<Step> steps =
          detail::within([&] { return to_string(job.node); }, [&] { return lower_job(job); });
      note_use(job.arenas);
      if (!steps.empty())
        tasks.push_back(
            {label_of(job.node), std::move(steps), memories_[job.device], job.flops, job.bytes()});
    };
    for (const NodeId id : graph.order()) {
      const Node& node = graph[id];
      if (node.is_leaf()) continue;
      Job job{.node = node,
              .registry = graph.registry(),
              .device = device(id),
              .arenas = places.arenas};
      for (const Entry input : node.inputs) {
        job.inputs.push_back(input ? std::optional(locate(input)) : std::nullopt);
      }
      for (int i = 0; i < std::ssize(node.outputs); ++i) job.outputs.push_back(locate({id, i}));
      add_task(std::move(job));
    }
    for (std::size_t i = 0; i < graph.outputs().size(); ++i) {
      const auto& [name, entry] = graph.outputs()[i];
      Located output = locate(entry);
      output.operand.address = places.outputs[i];
      add_task({{ops::Identity{}, name},
                graph.registry(),
                device(entry.node),
                {locate(entry)},
                {output},
                places.arenas});
    }
    return tasks;
  }

 private:
  static Address address(const Graph& graph, const Places& places, std::int64_t arena_start,
                         Placement place) {
    switch (place.space) {
      case Placement::Space::arena: return {.offset = arena_start + place.where};
      case Placement::Space::input: return places.inputs[place.where];
      case Placement::Space::output: return places.outputs[place.where];
      case Placement::Space::variable: return places.variables[place.where];
      case Placement::Space::constant:
      case Placement::Space::unplanned: break;
    }
    return {.constant = graph[static_cast<NodeId>(place.where)].op.as<Constant>()->value.storage()};
  }

  /// Takes from each memory the part of the plan's arena that its devices use. Returns where the
  /// plan's offset 0 then lies in each.
  std::vector<std::int64_t> reserve_arenas(const Graph& graph, const auto& device, Arenas& arenas) {
    const auto& plan = graph.analysis<MemoryPlan>();
    std::vector<std::int64_t> starts(arenas.size(), plan.arena_bytes);
    std::vector<std::int64_t> ends(arenas.size());
    for (NodeId id = 0; id < graph.size(); ++id) {
      const int memory = memories_[device(id)];
      for (int i = 0; i < std::ssize(graph[id].outputs); ++i) {
        const Placement place = plan.placements[graph.entry_index({id, i})];
        if (place.space != Placement::Space::arena) continue;
        starts[memory] = std::min(starts[memory], place.where);
        ends[memory] = std::max(ends[memory], place.where + graph.type({id, i}).byte_size());
      }
    }
    for (std::size_t memory = 0; memory < arenas.size(); ++memory) {
      const std::int64_t bytes = std::max<std::int64_t>(ends[memory] - starts[memory], 0);
      starts[memory] = arenas[memory].allocate(bytes).offset - starts[memory];
    }
    note_use(arenas);
    return starts;
  }

  void note_use(const Arenas& arenas) {
    std::int64_t total = buffer_bytes_;
    for (std::size_t memory = 0; memory < arenas.size(); ++memory) {
      std::int64_t& bytes = plan_.memories[memory].arena_bytes;
      bytes = std::max(bytes, arenas[memory].end());
      total = detail::checked_add(total, bytes);
    }
    detail::check_limit(limits_, &Limits::memory_bytes, total);
  }

  /// Whether only a host can run it. A formula with a CPU kernel attached is still a formula.
  static bool needs_host(const Op& op, const Registry& registry) {
    return detail::body_of(op, registry) == detail::Body::kernel && op.record().trace == nullptr &&
           op.record().lower == nullptr && !detail::has_device_kernel(op, registry);
  }

  /// Decides where the node runs, and brings its operands there.
  std::vector<Step> lower_job(Job& job) {
    const Op& op = job.node.op;
    const int home = memories_[job.device];
    const bool falls_back = home != host_memory && needs_host(op, job.registry);
    if (falls_back) plan_.fallbacks.push_back(label_of(job.node));
    const int site = falls_back ? host_memory : home;

    detail::Staging staging(home, site, job.arenas);
    std::vector<Step> steps;
    const std::optional<Located> copied = op.is<ops::Copy>() ? job.inputs[0] : std::nullopt;
    if (copied && !staging.is_at_hand(*copied)) {
      staging.transfer(*copied, job.outputs[0]);
    } else {
      steps = lower_node(job, site, stage(job, staging));
    }
    waits_ = waits_ || falls_back || staging.transfers();
    return staging.around(std::move(steps));
  }

  static detail::NodeOperands stage(const Job& job, detail::Staging& staging) {
    detail::NodeOperands operands;
    for (int i = 0; i < std::ssize(job.inputs); ++i) {
      const std::optional<Located>& input = job.inputs[i];
      if (!input) {
        operands.inputs.emplace_back();
      } else if (job.node.access(i) == Port::Access::mutated) {
        operands.inputs.emplace_back(staging.update(*input));
      } else {
        operands.inputs.emplace_back(staging.read(*input));
      }
    }
    for (const Located& output : job.outputs) operands.outputs.push_back(staging.write(output));
    return operands;
  }

  std::vector<Step> lower_node(Job& job, int site, const detail::NodeOperands& operands) {
    if (is_idle(job.node, operands)) return {};
    const Op& op = job.node.op;
    const detail::Engines& engines = devices_[job.device].engines();
    detail::Scratch& scratch = job.arenas[site];
    std::vector<detail::Call> calls;
    detail::Lowering node(operands.inputs, operands.outputs, scratch, calls, limits_);
    const auto lower_body = [&](const Graph& body, auto from, auto to) {
      return lower_subgraph(body, job, from, to);
    };
    const auto peek = [&](const Operand& operand) { return peek_at(operand, job); };
    detail::StepBuilder work(scratch, engines);
    if (const auto* branch = op.as<ops::If>())
      return {branch_step(*branch, node, peek, lower_body)};
    if (const auto* loop = op.as<ops::Loop>())
      return {loop_step(*loop, node, work, peek, lower_body, limits_)};
    if (const auto* tiled = op.as<ops::Tiled>()) {
      detail::check_limit(limits_, &Limits::loop_trips, tiled->size / tiled->step);
      return {tiled_step(*tiled, node, work, lower_body)};
    }

    if (const detail::Shortcuts* shortcuts = engines.shortcuts()) {
      if (const auto call = detail::shortcut_for(op, node)) {
        job.flops = count_flops(*call);
        return {shortcuts->prepare(*call, scratch)};
      }
    }

    detail::Scratch& host_scratch = job.arenas[host_memory];
    if (site != host_memory && detail::has_device_kernel(op, job.registry)) {
      return {device_kernel_step(op, job.registry, operands, engines, host_scratch)};
    }
    const detail::Body body = detail::body_of(op, job.registry);
    require(body != detail::Body::none, "its operator has no body to run");
    if (site == host_memory && body == detail::Body::kernel) {
      return {host_kernel_step(op, job.registry, operands, host_scratch)};
    }
    node.lower(op, operands.inputs, operands.outputs);
    std::vector<Step> steps;
    steps.reserve(calls.size());
    for (const detail::Call& call : calls) {
      job.flops += count_flops(call);
      steps.push_back(engines.prepare(call, scratch));
    }
    return steps;
  }

  /// A graph inside a node, which gets what the node has left of each arena.
  std::vector<Task> lower_subgraph(const Graph& graph, const Job& job, std::vector<Address> inputs,
                                   std::vector<Address> outputs) {
    require(graph.variables().empty(), "a subgraph cannot have variables of its own");
    check_complete(graph);
    return lower_graph(graph, {job.arenas, std::move(inputs), std::move(outputs), {}, job.device});
  }

  detail::Peek peek_at(const Operand& operand, Job& job) {
    const int home = memories_[job.device];
    detail::Staging to_host(home, host_memory, job.arenas);
    const Address address = to_host.read({operand, home}).address;
    waits_ = waits_ || to_host.transfers();
    return [address, copies = to_host.around({})](const Frame& frame) {
      for (const Step& copy : copies) copy(frame);
      return (frame.queue == nullptr ? frame : frame.memories[host_memory]).at(address);
    };
  }

  const std::vector<Backend>& devices_;
  const Limits& limits_;
  detail::Plan& plan_;
  /// By device.
  std::vector<int> memories_;
  std::int64_t buffer_bytes_ = 0;
  bool waits_ = false;
};

}  // namespace

Program passes::Lower::operator()(const Graph& graph) const {
  detail::Plan plan;
  plan.inputs = detail::input_types(graph);
  plan.outputs = detail::output_types(graph);
  check_complete(graph);
  Dispatcher dispatcher(devices, graph.registry().limits(), plan);
  Places places{Arenas(plan.memories.size(), detail::Scratch(0))};
  const auto buffer = [&](Entry entry) { return dispatcher.add_buffer(graph, entry); };
  for (const NodeId id : graph.inputs()) places.inputs.push_back(buffer({id}));
  for (const auto& output : graph.outputs()) places.outputs.push_back(buffer(output.entry));
  for (const NodeId id : graph.variables()) places.variables.push_back(buffer({id}));
  plan.tasks = dispatcher.lower_graph(graph, std::move(places));
  for (const NodeId id : graph.variables()) {
    const Tensor& initial = graph[id].op.as<Variable>()->initial;
    const TensorType& type = graph.type({id});
    plan.variables.push_back({graph[id].name, type});
    plan.initial_values.push_back(initial ? initial : Tensor(type.element(), type.shape.sizes()));
  }

  const int first = plan.tasks.empty() ? host_memory : plan.tasks[0].memory;
  const auto is_with_first = [&](const Task& task) { return task.memory == first; };
  if (first != host_memory && !dispatcher.waits() &&
      std::ranges::all_of(plan.tasks, is_with_first)) {
    plan.sole_device = first;
  }
  return Program(std::make_shared<const detail::Plan>(std::move(plan)));
}

}  // namespace tenon
