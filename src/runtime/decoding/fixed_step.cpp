#include "runtime/decoding/fixed_step.hpp"

#include "graph/open_sizes.hpp"
#include "runtime/decoding/split_step.hpp"
#include "runtime/stages.hpp"

namespace tenon::detail {
namespace {

Tensor room_for(const NamedType& output) {
  return {output.type.element(), output.type.shape.sizes()};
}

}  // namespace

FixedStep::FixedStep(const Storage& general, std::span<const Tensor> inputs,
                     std::vector<InputRole> roles, std::int64_t capacity)
    : roles_(std::move(roles)) {
  for (const Tensor& input : inputs) types_.push_back(input.type());
  const Plans& plans = general.program().plans();
  const std::shared_ptr<const Target>& gpu = plans.target();
  const CompileOptions options{gpu->devices[0]};
  std::optional<SplitStep> split;
  try {
    const Graph step =
        before_fusion(folded_forwards(for_one_token(plans.graph()), options), options);
    split = split_step(step, capacity);
  } catch (const Error&) {  // NOLINT(bugprone-empty-catch)
    // The decoder needs fixed sizes, or the general plan will say what is wrong with these.
  }
  if (!split) return;

  const CompileOptions on_cpu{cpu({.threads = 1})};
  const auto host = std::make_shared<const Target>(std::vector{on_cpu.backend}, gpu->registry);
  const std::shared_ptr<Plan> plan = plan_folded(prune(std::move(split->host)), on_cpu, *host);
  plan->size_axes = {{static_cast<int>(inputs.size()) - 1, 1}};
  host_.emplace(Program(std::make_shared<Plans>(plan, host)));
  for (const NamedType& output : host_->program().outputs())
    host_results_.push_back(room_for(output));

  const Graph fused = plan_memory(fuse(prune(std::move(split->device))));
  device_.emplace(Program(std::make_shared<Plans>(plan_of(fused, *gpu), gpu)), nullptr, &general);
  sources_ = std::move(split->sources);
  logits_ = room_for(device_->program().outputs().at(0));
}

/// The past is its only open size.
Graph FixedStep::for_one_token(const Graph& decoder) const {
  Graph graph = decoder;
  const auto table = std::make_shared<SizeTable>();
  const Size past = table->input_size("past", types_.back().shape[1].size());
  for (std::size_t i = 0; i < types_.size(); ++i) {
    TensorType type = types_[i];
    if (roles_[i] == InputRole::mask) type.shape[-1] = past + 1;
    if (roles_[i] == InputRole::cached_steps) type.shape[1] = past;
    graph.refine({graph.inputs()[i]}, type);
  }
  set_size_table(graph, table);
  return graph;
}

bool FixedStep::is_for(std::span<const Tensor> inputs) const {
  for (std::size_t i = 0; i < inputs.size(); ++i) {
    if (roles_[i] == InputRole::other && inputs[i].type() != types_[i]) return false;
  }
  return true;
}

std::span<const float> FixedStep::run(const std::vector<Tensor>& inputs) {
  if (!host_ || !device_ || logits_.size() == 0 || logits_.shape().empty() ||
      !host_->program().plans().only()->admits(inputs, sizes_)) {
    return {};
  }
  host_->run(inputs, host_results_);
  const std::span<std::byte*> given = device_->given();
  for (std::size_t i = 0; const std::size_t source : sources_) {
    const bool is_input = source < inputs.size();
    const bool is_there = is_input && roles_[source] == InputRole::other && has_others_;
    given[i++] = is_there
                     ? nullptr
                     : (is_input ? inputs[source] : host_results_[source - inputs.size()]).data();
  }
  given.back() = logits_.data();
  device_->run_from_host([this] { device_->run_plan(); });
  has_others_ = true;
  return logits_.values<float>().last(logits_.shape().back());
}

}  // namespace tenon::detail
