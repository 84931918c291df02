/// Shares the heads of a linear attention, and the strips of their states, among threads.

#include "ops/sequences/linear_attention_kernel.hpp"

#include <tenon/graph/rebuild.hpp>
#include <tenon/op/workspace.hpp>

#include "graph/replay.hpp"

namespace tenon {
namespace detail {
namespace {

using kernels::simd::StateStrip;
using kernels::simd::StepsOfHead;
using kernels::simd::strip_columns;

/// Fewer updates of a state's elements than this are not worth a task.
constexpr std::int64_t least_updates_per_task = 32 << 10;

/// A kernel is not told its back end's instruction set, so this takes the processor's best.
StripLoop best_strip_loop() {
  static const StripLoop best = strip_loop_for(supported_isas().back());
  return best;
}

/// Of a tensor whose axes start with batch, steps and heads. One head may stand for all.
template <class T>
StepsOfHead<T> steps_of_head(const RawTensor& x, std::int64_t sequence, std::int64_t head,
                             std::int64_t column = 0) {
  const Ints& shape = *x.shape;
  const std::int64_t size = product(shape.slice(3, shape.size()));
  const std::int64_t stride = shape[2] * size;
  return {static_cast<T*>(x.data) + sequence * shape[1] * stride + head % shape[2] * size + column,
          stride};
}

}  // namespace

StripLoop strip_loop_for([[maybe_unused]] Isa isa) {
#if defined(__x86_64__)
  if (isa == Isa::avx512) return kernels::simd::avx512::run_strip;
  if (isa == Isa::avx2) return kernels::simd::avx2::run_strip;
#endif
#if defined(__x86_64__) || defined(__aarch64__)
  return kernels::simd::baseline::run_strip;
#else
  fail("this processor has no tuned kernels");
#endif
}

void LinearAttentionKernel::infer(Inference& types) const { ops::LinearAttention{}.infer(types); }

ScratchSizes LinearAttentionKernel::scratch(const Ports& ports) const {
  // The first call allocates, which a run should not.
  best_strip_loop();
  return {.per_thread = checked_multiply(ports.input(1)[3].size(), strip_columns * 4)};
}

void LinearAttentionKernel::compute_raw(const void* /*self*/, std::span<const RawTensor> inputs,
                                        std::span<const RawTensor> outputs, Workspace& workspace) {
  const auto optional = [&](std::size_t i) {
    return i < inputs.size() && inputs[i].shape != nullptr ? &inputs[i] : nullptr;
  };
  const auto* past = optional(3) != nullptr ? static_cast<const float*>(inputs[3].data) : nullptr;
  auto* state = static_cast<float*>(outputs[1].data);
  const Ints& shape = *inputs[0].shape;
  const std::int64_t steps = shape[1];
  const std::int64_t heads = shape[2];
  const std::int64_t rows = shape[4];
  const std::int64_t width = outputs[1].shape->back();
  if (steps == 0) {
    const std::int64_t count = product(*outputs[1].shape);
    past != nullptr ? std::copy_n(past, count, state) : std::fill_n(state, count, 0.0F);
    return;
  }

  const std::int64_t strips = ceil_div(width, strip_columns);
  const auto run = [&](std::int64_t task, ScratchSpace own) {
    const std::int64_t sequence = task / strips / heads;
    const std::int64_t head = task / strips % heads;
    const std::int64_t column = task % strips * strip_columns;
    const std::int64_t corner = task / strips * rows * width + column;
    const auto of_head = [&](const RawTensor* x, StepsOfHead<const float> otherwise = {}) {
      return x != nullptr ? steps_of_head<const float>(*x, sequence, head) : otherwise;
    };
    const float no_decay = 1;
    best_strip_loop()({.steps = steps,
                       .rows = rows,
                       .columns = std::min(strip_columns, width - column),
                       .pitch = width,
                       .query_count = shape[3],
                       .queries = steps_of_head<const float>(inputs[0], sequence, head),
                       .keys = steps_of_head<const float>(inputs[1], sequence, head),
                       .values = steps_of_head<const float>(inputs[2], sequence, head, column),
                       .decays = of_head(optional(4), {&no_decay, 0}),
                       .decay_pitch = optional(4) != nullptr && inputs[4].shape->back() > 1 ? 1 : 0,
                       .rates = of_head(optional(5)),
                       .past = past != nullptr ? past + corner : nullptr,
                       .y = steps_of_head<float>(outputs[0], sequence, head, column),
                       .state = state + corner,
                       .scratch = own.take<float>(rows * strip_columns).data()});
  };
  const std::int64_t updates = std::max<std::int64_t>(steps * rows, 1) * strip_columns;
  workspace.parallel_for(shape[0] * heads * strips, run, ceil_div(least_updates_per_task, updates));
}

}  // namespace detail

Graph ops::LinearAttention::with_narrow_weights(Graph graph) {
  const auto has_kernel = [&](NodeId id) {
    const auto* op = graph[id].op.as<LinearAttention>();
    return op != nullptr && !op->stacks_states && graph[id].outputs[0].dtype == DType::f32;
  };
  if (!detail::any_node(graph, has_kernel)) return graph;
  return rebuild(graph, [&](Graph& target, NodeId id, const std::vector<AnyValue>& inputs) {
    Node node = graph[id];
    if (has_kernel(id)) node.op = detail::LinearAttentionKernel();
    return target.values(target.copy_node(node, inputs));
  });
}

}  // namespace tenon
