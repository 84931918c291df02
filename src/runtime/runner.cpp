#include "runtime/runner.hpp"

#include <algorithm>
#include <utility>

#include "core/limits.hpp"
#include "graph/subgraphs.hpp"
#include "ops/control/control.hpp"
#include "runtime/disagreement.hpp"
#include "runtime/interface.hpp"
#include "runtime/plan.hpp"
#include "runtime/stages.hpp"

namespace tenon::detail {
namespace {

using Tensors = Runner::Tensors;

Tensors picked(const Tensors& values, const std::vector<int>& numbers) {
  Tensors result;
  result.reserve(numbers.size());
  for (const int number : numbers) result.push_back(values[number]);
  return result;
}

Tensor stacked(const Tensors& slices) {
  Tensor stack =
      Tensor::uninitialised(slices[0].dtype(), Ints{std::ssize(slices)} + slices[0].shape());
  std::byte* end = stack.data();
  for (const Tensor& slice : slices) {
    require(slice.shape() == slices[0].shape(), "it cannot stack ", slices[0].type(), " and ",
            slice.type());
    end = std::copy_n(slice.data(), slice.byte_size(), end);
  }
  return stack;
}

/// For a body that never ran, so that not even the rank may be known.
Tensor empty_stack_of(const TensorType& slice) {
  return empty_stack(slice.shape.has_rank() ? slice : TensorType{slice.dtype, Shape()});
}

bool is_true(const Tensor& condition) {
  require(condition.size() == 1, "its condition must have one element");
  return condition.values<bool>()[0];
}

std::int64_t constant_bytes(const Graph& graph) {
  std::int64_t bytes = 0;
  for (NodeId id = 0; id < graph.size(); ++id) {
    if (const auto* constant = graph[id].op.as<Constant>()) bytes += constant->value.byte_size();
    std::int64_t largest_branch = 0;
    for (const auto& [name, nested] : subgraphs(graph[id].op)) {
      largest_branch = std::max(largest_branch, constant_bytes(*nested));
    }
    bytes += largest_branch;
  }
  return bytes;
}

/// Weights are prepared here so that the programs share them. For small ones that would save less
/// than the passes cost, since each program runs them anyway.
Graph for_all_sizes(Graph graph, const CompileOptions& options) {
  constexpr std::int64_t least_shared = 2 << 20;
  const std::vector<NamedType> inputs = input_types(graph);
  try {
    graph = folded(std::move(graph), options);
  } catch (const Error& error) {
    rethrow_blaming(inputs, error);
  }
  if (constant_bytes(graph) < least_shared) return graph;
  return optimise_weights(std::move(graph), options);
}

/// The inputs' types with the sizes of these tensors, which fit them.
std::vector<NamedType> sized_like(std::vector<NamedType> inputs, const Tensors& tensors) {
  for (std::size_t i = 0; i < inputs.size(); ++i) inputs[i].type.refine(tensors[i].type());
  return inputs;
}

}  // namespace

Runner::Runner(Graph graph, CompileOptions options, int max_programs)
    : options_(std::move(options)),
      max_programs_(max_programs),
      whole_(std::make_shared<const Pending>(
          Pending{.graph = for_all_sizes(std::move(graph), options_), .is_folded = true})),
      inputs_(input_types(whole_->graph)),
      outputs_(output_types(whole_->graph)) {
  require(max_programs > 0, "a model must keep at least one program");
}

bool Runner::Cached::serves(const Pending& wanted, const Tensors& inputs) const {
  if (pending.get() != &wanted) return false;
  for (std::size_t i = 0; i < inputs.size(); ++i) {
    if (!types[i].admits(inputs[i].type()) || (values[i] && values[i] != inputs[i])) return false;
  }
  return true;
}

std::shared_ptr<const Segment> Runner::segment_for(const std::shared_ptr<const Pending>& pending,
                                                   const Tensors& inputs,
                                                   const Position& position) {
  const auto is_fit = [&](const Cached& each) { return each.serves(*pending, inputs); };
  auto caches = caches_.lock();
  std::list<Cached>& entries = (*caches)[position].entries;
  if (const auto found = std::ranges::find_if(entries, is_fit); found != entries.end()) {
    entries.splice(entries.begin(), entries, found);
    return entries.front().segment;
  }
  // Other threads go on running the programs that exist.
  caches.reset();
  Cached made{pending, {}, {}, nullptr};
  for (std::size_t i = 0; i < inputs.size(); ++i) {
    made.types.push_back(inputs[i].type());
    made.values.push_back(pending->needs_value[i] ? inputs[i].clone() : Tensor());
  }
  made.segment =
      std::make_shared<const Segment>(first_segment(*pending, made.types, made.values, options_));
  caches = caches_.lock();
  entries.remove_if(is_fit);
  entries.push_front(std::move(made));
  if (std::ssize(entries) > max_programs_) entries.pop_back();
  return entries.front().segment;
}

std::optional<Program> Runner::program(const Tensors& inputs) {
  check_tensors("input", inputs_, inputs);
  std::shared_ptr<const Pending> pending = whole_;
  try {
    for (Position position{0};; ++position.back()) {
      const std::shared_ptr<const Segment> segment = segment_for(pending, inputs, position);
      if (!segment->rest) return segment->program;
      if (segment->program || segment->loop) return std::nullopt;
      pending = segment->rest;
    }
  } catch (const Error& error) {
    rethrow_blaming(sized_like(inputs_, inputs), error);
  }
}

Tensors Runner::run(const Tensors& inputs, const Watcher& watch) {
  check_tensors("input", inputs_, inputs);
  try {
    return run_graph(whole_, inputs, {0}, watch);
  } catch (const Error& error) {
    rethrow_blaming(sized_like(inputs_, inputs), error);
  }
}

Tensors Runner::run_graph(std::shared_ptr<const Pending> pending, Tensors values, Position position,
                          const Watcher& watch) {
  for (;; ++position.back()) {
    const std::shared_ptr<const Segment> segment = segment_for(pending, values, position);
    values.insert(values.end(), segment->constants.begin(), segment->constants.end());
    const Tensors arguments = picked(values, segment->arguments);
    Tensors results;
    if (const std::optional<OpenLoop>& loop = segment->loop) {
      results = within([&] { return to_string(loop->node); },
                       [&] { return run_loop(*loop, arguments, position, watch); });
    } else if (const std::optional<Program>& program = segment->program) {
      results = run_program(*program, arguments, position, watch);
    }
    if (!segment->rest) return results;
    values.insert(values.end(), results.begin(), results.end());
    values = picked(values, segment->rest_arguments);
    pending = segment->rest;
  }
}

Tensors Runner::run_program(const Program& program, const Tensors& inputs, const Position& position,
                            const Watcher& watch) {
  const auto swap_spare = [&](std::optional<Context> context) {
    return std::exchange((*caches_.lock())[position].spare, std::move(context));
  };
  std::optional<Context> context = swap_spare({});
  if (!context || &context->program().plan() != &program.plan()) context.emplace(program);
  if (watch) watch(*context, inputs);
  context->reset();
  Tensors outputs = context->run(inputs);
  swap_spare(std::move(context));
  return outputs;
}

Tensors Runner::run_loop(const OpenLoop& loop, const Tensors& inputs, Position position,
                         const Watcher& watch) {
  const int carried = loop.node.op.as<ops::Loop>()->carried;
  const Graph& body = loop.body->graph;
  const int count = static_cast<int>(loop.node.outputs.size());
  const std::int64_t limit = inputs[1].values<std::int64_t>()[0];
  Tensors arguments(inputs.begin() + loop_controls - body_controls, inputs.end());
  std::vector<Tensors> slices(count);
  position.push_back(0);
  bool goes_on = is_true(inputs[0]);
  const Limits& limits = whole_->graph.registry().limits();
  std::int64_t stacked_bytes = 0;
  for (std::int64_t trip = 0; goes_on && trip < limit; ++trip) {
    check_limit(limits, &Limits::loop_trips, never_breaks(body) ? limit : trip + 1);
    arguments[0] = Tensor::scalar(trip);
    const Tensors results = run_graph(loop.body, arguments, position, watch);
    goes_on = is_true(results[0]);
    std::copy_n(results.begin() + body_controls, carried, arguments.begin() + body_controls);
    for (int i = carried; i < count; ++i) {
      stacked_bytes += slices[i].emplace_back(results[body_controls + i]).byte_size();
    }
    check_limit(limits, &Limits::memory_bytes, stacked_bytes);
  }

  Tensors results(arguments.begin() + body_controls, arguments.begin() + body_controls + carried);
  for (int i = carried; i < count; ++i) {
    const TensorType& slice = body.type(body.outputs()[body_controls + i].entry);
    results.push_back(slices[i].empty() ? empty_stack_of(slice) : stacked(slices[i]));
  }
  return results;
}

}  // namespace tenon::detail
