#include "train/transforms/tangent_rules.hpp"

#include <tenon/graph/repeat.hpp>
#include <tenon/ops/movement.hpp>
#include <tenon/ops/reduction.hpp>

#include "graph/open_sizes.hpp"
#include "graph/replay.hpp"
#include "op/derivative.hpp"
#include "ops/control/control.hpp"
#include "ops/elementwise/formula.hpp"
#include "train/postponed.hpp"
#include "train/reverse_mode.hpp"
#include "train/rules.hpp"

namespace tenon::detail {
namespace {

using Values = std::vector<AnyValue>;
using Duals = std::vector<Dual>;

/// The node as a gradient rule sees it, if the `seeds` that are not empty arrive at its outputs.
std::pair<std::vector<Backward::Input>, std::vector<Backward::Output>> seeded(const Forward& node,
                                                                              Values seeds) {
  std::vector<Backward::Input> inputs;
  std::vector<Backward::Output> outputs;
  for (const auto& [x, tangent] : node.inputs) inputs.push_back({x, static_cast<bool>(tangent)});
  seeds.resize(node.outputs.size());
  for (std::size_t i = 0; i < seeds.size(); ++i) {
    outputs.push_back({node.outputs[i], seeds[i], static_cast<bool>(seeds[i])});
  }
  return {inputs, outputs};
}

Ports ports_of(const Forward& node) {
  const auto [inputs, outputs] = seeded(node, {});
  return detail::ports_of(Backward(inputs, outputs));
}

/// The gradient of each input that has a tangent, at its full shape, beside that tangent.
Duals pulled_back(const Forward& node, const Values& seeds) {
  const auto [inputs, outputs] = seeded(node, seeds);
  const Values gradients = input_gradients(node.op, inputs, outputs, false);
  Duals pairs;
  for (std::size_t i = 0; i < inputs.size(); ++i) {
    const auto& [x, tangent] = node.inputs[i];
    if (tangent && gradients[i]) pairs.push_back({expand_to(gradients[i], x.shape()), tangent});
  }
  return pairs;
}

/// The tangent of one output, where the gradient has no gradient to transpose it with. Each element
/// is a row of the Jacobian times the inputs' tangents, and each row takes a backward pass.
AnyValue row_by_row(const Forward& node, std::size_t output) {
  Graph& graph = node.graph();
  const AnyValue& y = node.outputs[output];
  const AnyValue positions = counting(graph, y.shape());
  const AnyValue zero = graph.constant(Tensor::scalar(0.0));
  const auto element = [&](const AnyValue& position, const Traced& unit) {
    const Traced is_there = Traced::input(0, DType::i64) == Traced::input(1, DType::i64);
    Values seeds(output + 1);
    seeds[output] =
        add_formula(graph, y.dtype(), math::where(is_there, unit, 0), Values{positions, position});
    AnyValue total = zero;
    for (const auto& [row, tangent] : pulled_back(node, seeds)) {
      const AnyValue terms = formula<double>(
          [](auto a, auto b) { return math::real(math::conj(a) * b); }, row, tangent);
      total = formula(std::plus{}, total, graph.add(ops::ReduceSum{.keep_dims = false}, terms));
    }
    return total;
  };
  const auto step = [&](const AnyValue& unused, const AnyValue& position) {
    const AnyValue re = element(position, 1);
    if (!is_complex(y.dtype())) return std::tuple{unused, re};
    return std::tuple{unused, math::complex(re, element(position, Traced::complex(0, 1)))};
  };
  return cast(reshape(std::get<1>(repeat(y.shape().volume(), zero, step)), y.shape()), y.dtype());
}

Duals by_transposition(const Forward& node) {
  Graph& graph = node.graph();
  const NodeId first = graph.size();
  // A linear function has the same derivative everywhere, so any seeds will do.
  Values seeds(node.outputs.size());
  Values xs;
  for (std::size_t i = 0; i < seeds.size(); ++i) {
    if (node.wants[i]) xs.push_back(seeds[i] = full(graph, node.outputs[i].type(), 0));
  }
  Values ys;
  GradientOptions options;
  for (const auto& [gradient, tangent] : pulled_back(node, seeds)) {
    ys.push_back(gradient);
    options.heads.push_back(tangent);
  }
  Values found;
  try {
    found = walk_back(graph, ys, xs, options, {.first = first, .stops = xs});
  } catch (const Unsupported&) {
    for (std::size_t i = 0; i < seeds.size(); ++i) {
      if (node.wants[i]) found.push_back(row_by_row(node, i));
    }
  }
  Duals results;
  for (std::size_t i = 0, next = 0; i < seeds.size(); ++i) {
    results.push_back({node.outputs[i], node.wants[i] ? found[next++] : AnyValue()});
  }
  return results;
}

/// On real numbers, each slope is a plain factor whichever way it is applied.
Duals of_real_formula(const Forward& node) {
  const AnyValue& y = node.outputs[0];
  Values operands;
  std::vector<Traced> loads;
  const auto load = [&](const AnyValue& value) {
    operands.push_back(value);
    return loads.emplace_back(Traced::input(static_cast<int>(loads.size()), value.dtype()));
  };
  for (const Dual& input : node.inputs) load(input.value);
  const Traced result = node.op.record().trace(node.op.descriptor(), loads.data());
  const Traced stored = load(y);
  std::optional<Traced> total;
  for (int i = 0; i < std::ssize(node.inputs); ++i) {
    if (!node.inputs[i].tangent) continue;
    const std::optional<Traced> term = pull_back(result, stored, load(node.inputs[i].tangent), i);
    if (term) total = total ? *total + *term : *term;
  }
  return {{y, total ? add_formula(node.graph(), y.dtype(), *total, operands) : AnyValue()}};
}

/// Transposed twice, a Gather or a Concat would pass over tensors larger than it needs.
Duals of_moved_elements(const Forward& node) {
  Values inputs;
  for (const Dual& input : node.inputs) {
    inputs.push_back(is_differentiable(input.value.type()) ? full_tangent(input) : input.value);
  }
  const AnyValue tangent = node.graph().value({node.graph().add_node(node.op, inputs)});
  node.graph().refine(tangent.entry(), node.outputs[0].type());
  return {{node.outputs[0], tangent}};
}

/// Adds the parts again and walks through them, as a gradient does.
Duals of_parts(const Forward& node) {
  Graph& graph = node.graph();
  const Graph parts = parts_to_differentiate(node.op, ports_of(node), graph.registry());
  Values arguments;
  Duals xs;
  for (const Dual& input : node.inputs) {
    if (!input.value) continue;
    // A value on several ports has its tangent once.
    const auto is_same = [&](const AnyValue& x) { return x.entry() == input.value.entry(); };
    if (std::ranges::none_of(arguments, is_same)) xs.push_back(input);
    arguments.push_back(input.value);
  }
  const NodeId first = graph.size();
  const Values copies = inline_graph(graph, parts, arguments);
  Values ys;
  for (std::size_t i = 0; i < copies.size(); ++i) {
    if (node.wants[i]) ys.push_back(copies[i]);
  }
  const Duals found = walk_forward(graph, ys, xs, first);
  Duals results;
  for (std::size_t i = 0, next = 0; i < copies.size(); ++i) {
    results.push_back(node.wants[i] ? found[next++] : Dual{copies[i], {}});
    // The whole operator may have a faster kernel than its parts.
    if (results[i].value.entry() == copies[i].entry()) results[i].value = node.outputs[i];
  }
  return results;
}

/// One loop that carries and stacks the tangents beside the values, and so stores no steps.
/// Arguments and results are counted from the first carried one.
class LoopTangents {
 public:
  LoopTangents(const ops::Loop& loop, const Forward& node)
      : node_(node),
        carried_(loop.carried),
        body_(settled_part(*specialise_body(loop, ports_of(node)), node.graph())),
        matters_(node.wants) {
    refuse_joined(loop, "the derivative");
    for (const Dual& argument : std::span(node.inputs).subspan(loop_controls)) {
      varies_.push_back(static_cast<bool>(argument.tangent));
    }
    for (int round = 0; round < carried_; ++round) {
      Values ys;
      for (int i = 0; i < std::ssize(matters_); ++i) {
        if (matters_[i]) ys.push_back(body_.value(body_.outputs()[body_controls + i].entry));
      }
      const std::vector<bool> is_reached = reached_by_gradient(body_, ys, false);
      for (int i = 0; i < carried_; ++i) {
        if (is_reached[body_.inputs()[body_controls + i]]) matters_[i] = true;
      }
    }
    for (int i = 0; i < carried_; ++i) varies_[i] = varies_[i] && matters_[i];
  }

  Duals run() && {
    std::optional<Graph> joint;
    while (!joint) joint = try_joint_body();
    const Values inputs =
        interleaved(node_.inputs, loop_controls, [&](std::size_t i) { return varies_[i]; });
    const auto added = std::count(varies_.begin(), varies_.begin() + carried_, true);
    const ops::Loop loop{std::make_shared<const Graph>(*std::move(joint)),
                         carried_ + static_cast<int>(added)};
    Graph& graph = node_.graph();
    const NodeId id = graph.add_node(loop, inputs);
    Duals results(node_.outputs.size());
    int next = 0;
    const auto take = [&](const AnyValue& like) {
      graph.refine({id, next}, like.type());
      return graph.value({id, next++});
    };
    for (std::size_t i = 0; i < results.size(); ++i) {
      results[i].value = take(node_.outputs[i]);
      if (has_tangent_[i]) results[i].tangent = take(node_.outputs[i]);
    }
    return results;
  }

 private:
  /// Each value, followed by its tangent if it is chosen. The first few are never.
  static Values interleaved(const Duals& duals, std::size_t controls,
                            const std::function<bool(std::size_t)>& is_chosen) {
    Values values;
    for (std::size_t i = 0; i < duals.size(); ++i) {
      values.push_back(duals[i].value);
      if (i >= controls && is_chosen(i - controls)) values.push_back(full_tangent(duals[i]));
    }
    return values;
  }

  /// Returns nothing if it finds that more carried values need a tangent.
  std::optional<Graph> try_joint_body() {
    Graph joint = blank_like(body_);
    set_size_table(joint, size_table_of(node_.graph()));
    Values arguments;
    Duals xs;
    for (int i = -body_controls; const NodeId id : body_.inputs()) {
      const auto add_input = [&] {
        return joint.input(concat("input_", joint.size()), body_.type({id}));
      };
      arguments.push_back(add_input());
      if (i >= 0 && varies_[i]) xs.push_back({arguments.back(), add_input()});
      ++i;
    }
    Duals results;
    Values ys;
    for (int i = -body_controls; const AnyValue& result : inline_graph(joint, body_, arguments)) {
      results.push_back({result, {}});
      if (i >= 0 && matters_[i]) ys.push_back(result);
      ++i;
    }
    const Duals found = walk_forward(joint, ys, xs);
    has_tangent_.clear();
    bool is_complete = true;
    for (int i = 0, next = 0; i < std::ssize(matters_); ++i) {
      Dual& result = results[body_controls + i];
      if (matters_[i]) result = found[next++];
      if (i < carried_ && result.tangent && !varies_[i]) {
        varies_[i] = true;
        is_complete = false;
      }
      has_tangent_.push_back(i < carried_ ? varies_[i] : static_cast<bool>(result.tangent));
    }
    if (!is_complete) return std::nullopt;
    const auto is_output = [&](std::size_t i) -> bool { return has_tangent_[i]; };
    for (const AnyValue& y : interleaved(results, body_controls, is_output)) joint.output("", y);
    return joint;
  }

  const Forward& node_;
  int carried_;
  Graph body_;
  /// For each result, whether a wanted one depends on it, and whether the new loop has its tangent.
  std::vector<bool> matters_;
  std::vector<bool> has_tangent_;
  /// For each argument, whether the new loop takes its tangent.
  std::vector<bool> varies_;
};

}  // namespace

std::vector<Dual> output_tangents(const Forward& node) {
  const OpRecord& record = node.op.record();
  if (node.op.is<ops::Gather>() || node.op.is<ops::Concat>()) return of_moved_elements(node);
  if (record.gradient != nullptr || node.op.deferred_count() > 0 || !is_pure(Node{node.op, ""})) {
    return by_transposition(node);
  }
  const auto is_real = [](const Dual& input) { return !is_complex(input.value.dtype()); };
  if (record.trace != nullptr && std::ranges::all_of(node.inputs, is_real) &&
      !is_complex(node.outputs[0].dtype())) {
    return of_real_formula(node);
  }
  if (const auto* loop = node.op.as<ops::Loop>()) return LoopTangents(*loop, node).run();
  return record.compose != nullptr ? of_parts(node) : by_transposition(node);
}

}  // namespace tenon::detail
