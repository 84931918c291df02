#include "pass/fold.hpp"

#include <algorithm>

#include "graph/infer.hpp"
#include "graph/replay.hpp"
#include "graph/subgraphs.hpp"
#include "op/body.hpp"
#include "ops/control.hpp"
#include "pass/nested.hpp"

namespace tenon {
namespace {

/// By how many bytes a node's outputs may outgrow its inputs: in any case, since shapes must be
/// folded, and at most, since computing more is quicker than fetching it.
constexpr std::int64_t free_growth = 1024;
constexpr std::int64_t max_growth = std::int64_t{256} << 20;

/// The most nodes that a loop is unrolled into: for speed, and if its sizes cannot be planned
/// otherwise.
constexpr std::int64_t max_unrolled = 128;
constexpr std::int64_t max_unrolled_to_plan = 4096;

/// A tensor of the source graph. A constant only becomes a node if something that runs reads it,
/// so the intermediate forms of weights are freed as the walk passes them.
struct Known {
  Tensor constant{};
  AnyValue value{};
  std::string name{};

  TensorType type() const { return constant ? constant.type() : value.type(); }
};
using Term = std::shared_ptr<Known>;
using Terms = std::vector<Term>;

Term wrap(AnyValue value) { return std::make_shared<Known>(Known{.value = value}); }
Term wrap_constant(Tensor tensor, std::string name) {
  return std::make_shared<Known>(Known{std::move(tensor), {}, std::move(name)});
}
bool is_constant(const Term& term) { return term && term->constant; }

/// A graph with the same inputs and outputs, which no types suit.
Graph failing(const Graph& source, const Error& error) {
  Graph graph = detail::blank_like(source);
  for (const NodeId id : source.inputs()) graph.copy_node(source[id], {});
  const Node node{ops::Fail{error.what()}, "invalid", {}, std::vector<TensorType>(1)};
  const AnyValue never = graph.value({graph.copy_node(node, {})});
  detail::finish_like(graph, source, std::vector(source.outputs().size(), never));
  return graph;
}

class Folder {
 public:
  /// What a graph shares with its subgraphs.
  struct Setting {
    const detail::Evaluator& evaluate;
    bool (*keeps)(const Op&);
    std::int64_t bytes_left;
  };

  /// `given` are constants for the last inputs, or null where there is none.
  static Graph run(const Graph& source, Setting& setting, const Terms& given = {}) {
    Graph target = detail::blank_like(source);
    Folder folder(target, setting);
    auto position = std::ssize(given) - std::ssize(source.inputs());
    const auto input = [&](AnyValue value) {
      const Term term = position >= 0 && !given.empty() ? given[position] : nullptr;
      ++position;
      return is_constant(term) ? wrap_constant(term->constant, term->name) : wrap(value);
    };
    detail::rebuild_into<Term>(
        target, source, input,
        [&](NodeId id, const Terms& inputs) { return folder.visit(source, id, inputs, nullptr); },
        [&](const Term& term) { return folder.materialise(term); });
    return target;
  }

 private:
  Folder(Graph& target, Setting& setting) : target_(target), setting_(setting) {}

  Terms visit(const Graph& source, NodeId id, Terms inputs, const Node* parent) {
    Node node = source[id];
    if (parent != nullptr) {
      node.name.insert(0, parent->name + "/");
      node.device = parent->device;
    }
    if (const auto* constant = node.op.as<Constant>()) {
      return {wrap_constant(constant->value, node.name)};
    }
    resolve_deferred(node, inputs);
    if (const auto* branch = node.op.as<ops::If>(); branch != nullptr && is_constant(inputs[0])) {
      const std::vector<bool> condition = inputs[0]->constant.to_vector<bool>();
      require(condition.size() == 1, node, ": the condition must have one element");
      return inline_graph(condition[0] ? *branch->then_branch : *branch->else_branch, node, inputs);
    }

    Inference types = detail::infer_node(node, ports_of(node, inputs), target_.registry());
    const detail::Body body = detail::body_of(node.op, target_.registry());
    if (body == detail::Body::composition && !is_kept(node.op)) {
      if (const std::optional<Graph> parts = detail::expand(node.op, types, target_.registry())) {
        std::erase(inputs, nullptr);
        return inline_graph(*parts, node, inputs);
      }
    }
    if (detail::is_control_flow(node.op)) {
      node.op = detail::map_subgraphs(node.op, [&](const Subgraph& nested) {
        return detail::within([&] { return to_string(node); },
                              [&] { return fold_subgraph(node.op, nested, types, inputs); });
      });
      types = detail::infer_node(node, std::move(types), target_.registry());
    }
    if (const auto* loop = node.op.as<ops::Loop>()) {
      const std::optional<Graph> parts = detail::within(
          [&] { return to_string(node); }, [&] { return count_trips(*loop, types, inputs); });
      if (parts) return inline_graph(*parts, node, inputs);
    }
    node.outputs = std::move(types).take_outputs();

    if (body != detail::Body::none && !source.is_pinned(id) && is_foldable(node, inputs)) {
      if (body == detail::Body::view) {
        return {
            wrap_constant(inputs[0]->constant.reshaped(node.outputs[0].shape.sizes()), node.name)};
      }
      if (setting_.evaluate) return evaluate(node, inputs);
    }
    return keep(node, inputs);
  }

  Graph fold_subgraph(const Op& op, const Subgraph& nested, const Ports& types,
                      Terms inputs) const {
    const auto fold = [&](const Graph& typed) { return run(typed, setting_, inputs); };
    if (const auto* loop = op.as<ops::Loop>()) {
      std::fill_n(inputs.begin(), detail::loop_controls + loop->carried, nullptr);
      return detail::specialise_body(*loop, types, fold);
    }
    const std::optional<Graph> typed = detail::try_specialise(nested, types);
    try {
      return typed ? fold(*typed) : *nested;
    } catch (const Error& error) {
      if (!op.is<ops::If>()) throw;
      return failing(*nested, error);
    }
  }

  /// If it is known how often a loop runs, either unrolls it or gives its stacks their length.
  std::optional<Graph> count_trips(const ops::Loop& loop, Inference& types,
                                   const Terms& inputs) const {
    const auto trips = detail::trip_count(*loop.body, inputs[0]->constant, inputs[1]->constant);
    if (!trips) return std::nullopt;
    const auto is_static = [](const Term& input) { return input->type().is_static(); };
    const std::int64_t most =
        detail::can_be_planned(*loop.body) ? max_unrolled : max_unrolled_to_plan;
    if (*trips <= most / loop.body->size() && std::ranges::all_of(inputs, is_static)) {
      Graph parts = prune(run(detail::unrolled(loop, *trips, types), setting_, inputs));
      if (detail::can_be_planned(parts)) return parts;
    }
    for (int i = loop.carried; i < types.output_count(); ++i) {
      if (!types.output(i).has_rank()) continue;
      types.refine_output(i, Shape{*trips} + Shape::of_rank(types.output(i).rank() - 1));
    }
    return std::nullopt;
  }

  static void resolve_deferred(Node& node, Terms& inputs) {
    const auto first = inputs.begin() + node.port_count();
    if (first == inputs.end() || !std::all_of(first, inputs.end(), is_constant)) return;
    std::vector<Tensor> values;
    for (auto term = first; term != inputs.end(); ++term) values.push_back((*term)->constant);
    node.op =
        detail::within([&] { return to_string(node); }, [&] { return node.op.resolved(values); });
    inputs.erase(first, inputs.end());
    node.inputs.resize(inputs.size());
  }

  static Inference ports_of(const Node& node, const Terms& inputs) {
    std::vector<std::optional<TensorType>> types(node.port_count());
    for (int i = 0; i < node.port_count(); ++i) {
      if (inputs[i]) types[i] = inputs[i]->type();
    }
    return {std::move(types), node.outputs};
  }

  bool is_kept(const Op& op) const { return setting_.keeps != nullptr && setting_.keeps(op); }

  /// If so, its growth is taken from what is left.
  bool is_foldable(const Node& node, const Terms& inputs) {
    std::int64_t growth = 0;
    for (int i = 0; i < std::ssize(inputs); ++i) {
      if (!inputs[i]) continue;
      const bool unread = node.access(i) == Port::Access::unread;
      if (unread ? !inputs[i]->type().is_static() : !is_constant(inputs[i])) return false;
      growth -= inputs[i]->constant.byte_size();
    }
    const std::int64_t most = std::clamp(setting_.bytes_left, free_growth, max_growth);
    const auto fits = [&](const TensorType& type) {
      return type.is_static() && (growth += type.byte_size()) <= most;
    };
    if (!std::ranges::all_of(node.outputs, fits)) return false;
    setting_.bytes_left -= std::max<std::int64_t>(growth, 0);
    return true;
  }

  Terms evaluate(const Node& node, const Terms& inputs) const {
    Graph alone(target_.registry());
    std::vector<AnyValue> arguments(inputs.size());
    for (std::size_t i = 0; i < inputs.size(); ++i) {
      if (!inputs[i]) continue;
      const TensorType type = inputs[i]->type();
      const Tensor value = is_constant(inputs[i])
                               ? inputs[i]->constant
                               : Tensor::borrow(type.element(), type.shape.sizes(), nullptr);
      arguments[i] = alone.value({alone.copy_node({Constant{value}, "", {}, {type}}, {})});
    }
    for (const AnyValue& output : alone.values(alone.copy_node(node, arguments))) {
      alone.output("", output);
    }
    Terms results;
    for (Tensor& result : setting_.evaluate(std::move(alone))) {
      results.push_back(wrap_constant(std::move(result), node.name));
    }
    return results;
  }

  Terms keep(const Node& node, const Terms& inputs) {
    std::vector<AnyValue> arguments;
    for (const Term& input : inputs) arguments.push_back(materialise(input));
    Terms results;
    for (const AnyValue& value : target_.values(target_.copy_node(node, arguments))) {
      results.push_back(wrap(value));
    }
    return results;
  }

  /// Puts `graph`, on the last of `inputs`, in place of `node`.
  Terms inline_graph(const Graph& graph, const Node& node, const Terms& inputs) {
    const Terms arguments(inputs.end() - std::ssize(graph.inputs()), inputs.end());
    Terms outputs = detail::replay(graph, target_, arguments, [&](NodeId id, const Terms& terms) {
      return visit(graph, id, terms, &node);
    });
    for (std::size_t i = 0; i < outputs.size(); ++i) {
      Term& output = outputs[i];
      if (output->constant) continue;
      // The node gave what the variable held then, which a later write must not change.
      if (output->value.node().op.is<Variable>()) {
        output = wrap(target_.add(ops::Identity{}, output->value).named(node.name));
      }
      target_.refine(output->value.entry(), node.outputs[i]);
    }
    return outputs;
  }

  AnyValue materialise(const Term& term) {
    if (!term) return {};
    if (!term->value) {
      const Node node{Constant{term->constant}, term->name, {}, {term->constant.type()}};
      term->value = target_.value({target_.copy_node(node, {})});
    }
    return term->value;
  }

  Graph& target_;
  Setting& setting_;
};

}  // namespace

Graph detail::fold_with(const Evaluator& evaluate, const Graph& graph, bool (*keeps)(const Op&)) {
  Folder::Setting setting{evaluate, keeps, graph.registry().limits().folded_bytes};
  return prune(Folder::run(graph, setting));
}

}  // namespace tenon
