#include <tenon/graph/rebuild.hpp>
#include <tenon/ops/operators.hpp>
#include <tenon/ops/structural.hpp>
#include <tenon/ops/training.hpp>
#include <tenon/train/training.hpp>

#include "graph/infer.hpp"
#include "graph/replay.hpp"
#include "pass/halves/to_halves.hpp"
#include "train/attention_rule.hpp"
#include "train/lookup.hpp"
#include "train/loss_scale.hpp"
#include "train/parameters.hpp"
#include "train/postponed.hpp"
#include "train/reverse_mode.hpp"

namespace tenon {
namespace {

using Values = std::vector<AnyValue>;

/// Adds a variable that counts runs, and returns its value from before the current one. A run
/// in which `skip` is true does not count.
AnyValue count_runs(Graph& graph, const std::string& name, const AnyValue& skip = {}) {
  const AnyValue counter = graph.variable(name, Tensor::scalar<std::int64_t>(0));
  AnyValue earlier = graph.add(ops::Identity{}, counter);
  graph.add(ops::Assign{}, counter, skip ? earlier + 1 - cast(skip, DType::i64) : earlier + 1);
  return earlier;
}

/// True if the node's operator has an `in_training` hook, or is composed of one that has.
bool trains_differently(const Graph& graph, NodeId id) {
  const Op& op = graph[id].op;
  if (op.record().in_training != nullptr) return true;
  if (op.record().compose == nullptr || op.record().gradient != nullptr ||
      op.deferred_count() > 0) {
    return false;
  }
  const std::optional<Graph> parts = detail::expand(op, graph.ports(id), graph.registry());
  for (NodeId part = 0; parts && part < parts->size(); ++part) {
    if (trains_differently(*parts, part)) return true;
  }
  return false;
}

/// Replaces nodes by their training forms. A composition is expanded only if a part of it has one.
class TrainingTranslation {
 public:
  explicit TrainingTranslation(std::int64_t seed) : seed_(seed) {}

  Values translate(Graph& target, const Graph& source, NodeId id, Values inputs) {
    const Node& node = source[id];
    if (!trains_differently(source, id)) return target.values(target.copy_node(node, inputs));
    const Graph::Scope scope(target, node.name);
    const detail::OpRecord& record = node.op.record();
    if (record.in_training == nullptr) {
      const Graph parts =
          detail::expand(node.op, source.ports(id), source.registry()).value_or(Graph());
      std::erase_if(inputs, [](const AnyValue& input) { return !input; });
      return detail::replay(parts, target, inputs, [&](NodeId part, const Values& values) {
        return translate(target, parts, part, values);
      });
    }
    const auto count = [&] {
      if (!count_) count_ = count_runs(target, "training/step");
      return count_;
    };
    // Each node gets its own seed. The shift keeps those apart from the seeds of a neighbouring
    // `seed_`, such as another MPI rank's.
    const auto seed =
        static_cast<std::int64_t>((static_cast<std::uint64_t>(seed_) << 24U) + nodes_++);
    return detail::within(
        [&] { return to_string(node); },
        [&] { return record.in_training(node.op.descriptor(), inputs, {count, seed}); });
  }

 private:
  std::int64_t seed_;
  std::uint64_t nodes_ = 0;
  AnyValue count_;
};

/// Adds a variable of zeros for what the optimiser remembers of one weight, such as its momentum.
AnyValue state_of(const AnyValue& weight, std::string_view role, DType dtype) {
  Graph& graph = weight.graph();
  AnyValue state = graph.variable(detail::concat(weight.node().name, "/", role),
                                  TensorType{dtype, weight.shape()});
  graph.place(state.entry().node, weight.node().device);
  return state;
}

void add_updates(const Sgd& sgd, const AnyValue& rate, const Values& weights, const Values& grads,
                 const AnyValue& skip) {
  const ops::SgdUpdate update{sgd.momentum, sgd.weight_decay, sgd.nesterov};
  for (std::size_t i = 0; i < weights.size(); ++i) {
    const AnyValue& weight = weights[i];
    const AnyValue velocity =
        sgd.momentum != 0 ? state_of(weight, "velocity", weight.dtype()) : AnyValue();
    rate.graph().add_node(update, {weight, grads[i], rate, velocity, skip},
                          weight.node().name + "/update");
  }
}

void add_updates(const Adam& adam, const AnyValue& rate, const Values& weights, const Values& grads,
                 const AnyValue& skip) {
  require(adam.beta1 < 1 && adam.beta2 < 1, "Adam's betas must be less than 1");
  const ops::AdamUpdate update{adam.beta1, adam.beta2, adam.epsilon, adam.weight_decay};
  const AnyValue step = count_runs(rate.graph(), "optimiser/step", skip);
  for (std::size_t i = 0; i < weights.size(); ++i) {
    const AnyValue& weight = weights[i];
    // The squares of small gradients would vanish in a half type.
    const DType dtype = detail::compute_type(weight.dtype());
    const AnyValue mean = state_of(weight, "mean", dtype);
    const AnyValue square = state_of(weight, "square", dtype);
    rate.graph().add_node(update, {weight, grads[i], rate, step, mean, square, skip},
                          weight.node().name + "/update");
  }
}

}  // namespace

Graph passes::Trainable::operator()(const Graph& graph) const {
  const auto is_weight = [&](NodeId id) {
    const auto is_port = [&](Graph::Reader reader) {
      return reader.input < graph[reader.node].port_count();
    };
    return graph.type({id}).shape.rank() > 0 && std::ranges::all_of(graph.readers({id}), is_port);
  };
  return rebuild(graph, [&](Graph& target, NodeId id, const Values& inputs) {
    Node node = graph[id];
    const auto* constant = node.op.as<Constant>();
    if (constant != nullptr && detail::is_differentiable(node.outputs[0]) &&
        (chosen ? chosen(node) : is_weight(id))) {
      node.op = Variable{constant->value};
      while (graph.find_leaf(node.name) || target.find_leaf(node.name)) node.name += "_";
    }
    return target.values(target.copy_node(node, inputs));
  });
}

Graph passes::TrainingMode::operator()(Graph graph) const {
  graph = detail::settled(std::move(graph));
  TrainingTranslation translation(seed);
  return rebuild(graph, [&](Graph& target, NodeId id, const Values& inputs) {
    return translation.translate(target, graph, id, inputs);
  });
}

detail::Parameters detail::parameters_with_gradients(const AnyValue& loss,
                                                     const std::vector<std::string>& names,
                                                     const Recompute& recompute,
                                                     const AnyValue& scale) {
  Graph& graph = loss.graph();
  Values weights;
  for (const std::string& name : names) {
    weights.push_back(leaf_named(graph, name));
    require(weights.back().node().op.is<Variable>(), weights.back().node(), " is no variable");
    require(std::ranges::count(names, name) == 1, weights.back().node(), " is listed twice");
  }
  const std::vector<bool> is_used = reached_by_gradient(graph, {loss}, true);
  for (const NodeId id : graph.variables()) {
    if (names.empty() && is_used[id] && graph.version(id) == 0 &&
        is_differentiable(graph.type({id}))) {
      weights.push_back(graph.value({id}));
    }
  }

  // A cast of the variable itself would round, and the scale may be too large for f16.
  const Values heads =
      scale ? Values{cast(graph.add(ops::Identity{}, scale), loss.dtype())} : Values{};
  const Values found = gradients_or_none({loss}, weights, {.heads = heads, .recompute = recompute});
  Parameters chosen;
  for (std::size_t i = 0; i < weights.size(); ++i) {
    if (!found[i]) continue;
    chosen.variables.push_back(weights[i]);
    chosen.gradients.push_back(found[i]);
  }
  require(!chosen.variables.empty(),
          "no variable has a gradient; `trainable` makes variables of constants");
  return chosen;
}

Graph passes::Minimise::operator()(Graph graph) const {
  graph = options.training_mode ? TrainingMode{options.seed}(std::move(graph))
                                : detail::settled(std::move(graph));
  graph = detail::with_attention_raised(std::move(graph));
  if (options.half) graph = detail::to_halves(graph, *options.half);
  // bf16 has the range of f32, so only f16 needs its loss scaled.
  const bool scales = options.half && options.half->dtype == DType::f16;
  const AnyValue scale = scales ? detail::add_loss_scale(graph) : AnyValue();
  detail::Parameters chosen = detail::parameters_with_gradients(
      detail::output_named(graph, loss), options.parameters, options.recompute, scale);
  const AnyValue skip = scales ? detail::unscale(chosen.gradients, scale) : AnyValue();
  std::visit(
      [&](const auto& each) {
        const AnyValue rate =
            graph.variable(std::string(learning_rate_variable), Tensor::scalar(each.rate));
        add_updates(each, rate, chosen.variables, chosen.gradients, skip);
      },
      optimiser);
  return graph;
}

}  // namespace tenon
