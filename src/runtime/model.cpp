#include <algorithm>
#include <list>
#include <mutex>
#include <utility>

#include <tenon/runtime/model.hpp>

#include "graph/replay.hpp"
#include "graph/subgraphs.hpp"
#include "runtime/interface.hpp"
#include "runtime/plan.hpp"
#include "runtime/stages.hpp"

namespace tenon {
namespace {

/// For each input, whether its values reach a deferred attribute.
std::vector<bool> inputs_that_decide_shapes(const Graph& graph) {
  std::vector<bool> decides(graph.size());
  for (NodeId id = graph.size() - 1; id >= 0; --id) {
    const Node& node = graph[id];
    for (int i = 0; i < std::ssize(node.inputs); ++i) {
      const bool feeds = decides[id] && node.access(i) != Port::Access::unread;
      if (node.inputs[i] && (feeds || i >= node.port_count())) decides[node.inputs[i].node] = true;
    }
    for (const auto& [attribute, nested] : detail::subgraphs(node.op)) {
      const std::vector<bool> inner = inputs_that_decide_shapes(*nested);
      auto input = node.inputs.end() - std::ssize(inner);
      for (std::size_t i = 0; i < inner.size(); ++i, ++input) {
        if (inner[i]) decides[input->node] = true;
      }
    }
  }
  std::vector<bool> result;
  for (const NodeId id : graph.inputs()) result.push_back(decides[id]);
  return result;
}

/// The graph for inputs of these types, reading constants in place of the `fixed` ones.
Graph bind_inputs(const Graph& source, const std::vector<Tensor>& inputs,
                  const std::vector<Tensor>& fixed) {
  Graph target = detail::blank_like(source);
  std::size_t next = 0;
  detail::rebuild_into<AnyValue>(
      target, source,
      [&](AnyValue input) {
        const std::size_t i = next++;
        target.refine(input.entry(), inputs[i].type());
        return fixed[i] ? target.constant(fixed[i]) : input;
      },
      [&](NodeId id, const auto& values) {
        return target.values(target.copy_node(source[id], values));
      },
      std::identity{});
  return target;
}

bool serves(const Program& program, const std::vector<Tensor>& inputs) {
  const detail::Plan& plan = program.plan();
  for (std::size_t i = 0; i < inputs.size(); ++i) {
    if (!plan.inputs[i].type.admits(inputs[i].type())) return false;
    if (plan.fixed_inputs[i] && plan.fixed_inputs[i] != inputs[i]) return false;
  }
  return true;
}

}  // namespace

struct Model::State {
  CompileOptions options;
  Graph graph;
  int max_programs;
  std::vector<NamedType> inputs = detail::input_types(graph);
  std::vector<NamedType> outputs = detail::output_types(graph);
  std::vector<bool> decides_shapes = inputs_that_decide_shapes(graph);

  std::mutex mutex{};
  /// The most recently used first.
  std::list<Program> programs{};
  /// The context of the last run, whose arena the next can probably use.
  std::optional<Context> spare{};

  Program compile_for(const std::vector<Tensor>& given) const {
    std::vector<Tensor> fixed(given.size());
    for (std::size_t i = 0; i < given.size(); ++i) {
      if (decides_shapes[i]) fixed[i] = given[i].clone();
    }
    detail::Plan plan = compile(bind_inputs(graph, given, fixed), options).plan();
    plan.fixed_inputs = std::move(fixed);
    return Program(std::make_shared<const detail::Plan>(std::move(plan)));
  }
};

Model::Model(Graph graph, CompileOptions options, int max_programs) {
  require(max_programs > 0, "a model must keep at least one program");
  Graph prepared = detail::prepare_weights(std::move(graph), options);
  // NOLINTNEXTLINE(modernize-make-shared): State is an aggregate, and holds a mutex.
  state_.reset(new State{std::move(options), std::move(prepared), max_programs});
}

const std::vector<NamedType>& Model::inputs() const { return state_->inputs; }
const std::vector<NamedType>& Model::outputs() const { return state_->outputs; }

Program Model::program(const std::vector<Tensor>& inputs) const {
  detail::check_tensors("input", state_->inputs, inputs);
  std::list<Program>& programs = state_->programs;
  const auto is_fit = [&](const Program& program) { return serves(program, inputs); };
  std::unique_lock lock(state_->mutex);
  if (const auto found = std::ranges::find_if(programs, is_fit); found != programs.end()) {
    programs.splice(programs.begin(), programs, found);
    return programs.front();
  }
  // Other threads go on running the programs that exist.
  lock.unlock();
  Program compiled = state_->compile_for(inputs);
  lock.lock();
  programs.remove_if(is_fit);
  programs.push_front(compiled);
  if (std::ssize(programs) > state_->max_programs) programs.pop_back();
  return compiled;
}

std::vector<Tensor> Model::run(const std::vector<Tensor>& inputs) const {
  const Program chosen = program(inputs);
  const auto swap_spare = [&](std::optional<Context> context) {
    const std::scoped_lock lock(state_->mutex);
    return std::exchange(state_->spare, std::move(context));
  };
  std::optional<Context> context = swap_spare({});
  if (context && &context->program().plan() == &chosen.plan()) {
    context->reset();
  } else {
    context.emplace(chosen);
  }
  std::vector<Tensor> outputs = context->run(inputs);
  swap_spare(std::move(context));
  return outputs;
}

}  // namespace tenon
