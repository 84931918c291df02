#include "evaluator.hpp"

#include <tenon/ops/builtins.hpp>

#include "calls.hpp"
#include "definitions.hpp"
#include "graph/infer.hpp"
#include "op/body.hpp"
#include "op/lowering.hpp"
#include "pass/halves/narrow_halves.hpp"

namespace tenon::test {
namespace {

/// Null for an input that was left out. A write to a variable changes its bounds in place.
using SharedBounds = std::shared_ptr<Bounds>;
using Operands = std::vector<SharedBounds>;

SharedBounds shared(Bounds bounds) { return std::make_shared<Bounds>(std::move(bounds)); }

/// Copies of values that go to a kernel or cross into another graph, where half types are stored.
Operands perhaps_stored(Operands values) {
  for (SharedBounds& value : values) {
    if (!value) continue;
    value = shared(*value);
    value->allow_rounding();
  }
  return values;
}

/// The values of two paths, of which either may be taken. `some` is empty before the first.
void merge_into(Operands& some, const Operands& others) {
  for (std::size_t i = 0; i < others.size(); ++i) {
    const Bounds& other = *others[i];
    if (i == some.size()) some.push_back(shared({other.dtype, other.shape, other.numbers}));
    Intervals& numbers = some[i]->numbers;
    std::ranges::transform(numbers, other.numbers, numbers.begin(), hull);
  }
}

class IntervalEvaluator {
 public:
  IntervalEvaluator(const Registry& registry, bool rounds_anywhere)
      : registry_(registry), rounds_anywhere_(rounds_anywhere) {}

  bool is_ordinary() const { return is_ordinary_; }
  bool has_half_products() const { return has_half_products_; }

  /// The graph takes the last of `arguments`. Nodes are numbered in the order of their effects.
  Operands run(const Graph& graph, const Operands& arguments, bool is_composition = false) {
    std::vector<Operands> values(graph.size());
    auto argument = arguments.end() - std::ssize(graph.inputs());
    for (const NodeId id : graph.inputs()) values[id] = {*argument++};
    for (NodeId id = 0; id < graph.size(); ++id) {
      const Node& node = graph[id];
      if (node.op.is<Input>()) continue;
      Operands inputs;
      for (const Entry input : node.inputs) {
        inputs.push_back(input ? values[input.node][input.index] : nullptr);
      }
      values[id] = detail::within([&] { return to_string(node); },
                                  [&] { return run_node(node, std::move(inputs)); });
      // A cast that the graph's author wrote is never left out.
      if (node.op.is<ops::Cast>() && !is_composition) round_cast(graph, node, *values[id][0]);
      for (const SharedBounds& value : values[id]) note(node.op, *value);
    }
    Operands outputs;
    for (const auto& [name, entry] : graph.outputs()) {
      outputs.push_back(shared(*values[entry.node][entry.index]));
    }
    return outputs;
  }

 private:
  static void round_cast(const Graph& graph, const Node& cast, Bounds& y) {
    if (graph.type(cast.inputs[0]).element() != y.dtype) y.round();
  }

  void note(const Op& op, const Bounds& value) {
    const bool is_mean = op.is<ops::ReduceMean>();
    const auto is_ordinary = [&](const Interval& x) {
      if (x.has_non_finite() || (is_mean && x.is_point() && x.low != 0)) return false;
      return !value.is_half() || (x.is_point() && x.contains(rounded_to(x, value.dtype)));
    };
    is_ordinary_ = is_ordinary_ && std::ranges::all_of(value.numbers, is_ordinary);
  }

  Operands run_node(Node node, Operands inputs) {
    if (const auto* variable = node.op.as<Variable>())
      return {shared(Bounds::of(variable->initial))};
    const bool is_constant = std::ranges::all_of(
        inputs, [](const SharedBounds& input) { return !input || input->is_constant; });
    const Inference ports = settle_types(node, inputs);
    const Operands outputs = run_op(node.op, ports, inputs);
    for (const SharedBounds& output : outputs) {
      if (is_constant) output->is_constant = true;
      const detail::Body body = detail::body_of(node.op, registry_);
      if (node.op.is<ops::Cast>() || body == detail::Body::kernel || rounds_anywhere_)
        output->allow_rounding();
      if (output->is_half() && detail::kernel_takes_halves(node.op)) has_half_products_ = true;
    }
    if (node.op.is<ops::Assign>()) inputs[0]->round();
    return outputs;
  }

  /// Turns the inputs that supply attributes into attributes, and infers the node's types from
  /// that.
  Inference settle_types(Node& node, Operands& inputs) const {
    const int ports = node.port_count();
    std::vector<Tensor> attributes;
    for (int i = ports; i < std::ssize(inputs); ++i) {
      require(inputs[i]->is_exact(), "an attribute depends on rounding");
      attributes.push_back(inputs[i]->ends(&Interval::low));
    }
    if (!attributes.empty()) node.op = node.op.resolved(attributes);
    inputs.resize(ports);
    node.inputs.resize(ports);
    std::vector<std::optional<TensorType>> types(ports);
    for (int i = 0; i < ports; ++i) {
      if (inputs[i]) types[i] = TensorType{inputs[i]->dtype, inputs[i]->shape};
    }
    return detail::infer_node(node, {types, node.outputs}, registry_);
  }

  Operands run_op(const Op& op, const Ports& ports, Operands inputs) {
    if (const auto* constant = op.as<Constant>()) return {shared(Bounds::of(constant->value))};
    if (const auto* branch = op.as<ops::If>()) return run_if(*branch, inputs);
    if (const auto* loop = op.as<ops::Loop>()) return run_loop(*loop, ports, inputs);

    const detail::Body body = detail::body_of(op, registry_);
    // A kernel with nothing to compute does not run, and so checks no index.
    if (body == detail::Body::kernel && ports.output_count() == 1 &&
        ports.output(0).element_count() == 0) {
      return {shared(Bounds::filled(ports.output_type(0), {}))};
    }
    const bool narrows = op.is<ops::Cast>() && ports.output_type(0).element() < DType::f32;
    if (body == detail::Body::kernel || narrows) inputs = perhaps_stored(inputs);
    std::vector<const Bounds*> plain;
    for (const SharedBounds& input : inputs) plain.push_back(input.get());
    if (auto defined = by_definition(op, ports, plain, kept_)) return {shared(std::move(*defined))};
    if (body == detail::Body::kernel) {
      Operands outputs;
      for (Bounds& each : by_own_kernel(op, ports, plain))
        outputs.push_back(shared(std::move(each)));
      return outputs;
    }
    if (body != detail::Body::composition) return run_calls(op, ports, inputs);
    const Operands outputs = run_parts(op, ports, inputs);
    const auto* attention = op.as<ops::Attention>();
    if (attention != nullptr && attention->zeroed == ops::Attention::Zeroed::blind &&
        !ports.has_input(4)) {
      allow_dividing_first(*attention, ports, inputs, *outputs[0]);
    }
    if (attention != nullptr && rounds_anywhere_ && outputs[0]->is_half())
      allow_rounded_weights(inputs, *outputs[0]);
    return outputs;
  }

  /// Tensor cores get the weights in the half type, scaled by the largest score so far. So each may
  /// be off by half a unit, whatever the composition's own weights round to. They add up to 1.
  static void allow_rounded_weights(const Operands& inputs, Bounds& y) {
    double largest = 0;
    for (const std::size_t values : {2, 5}) {
      if (values >= inputs.size() || !inputs[values]) continue;
      for (const Interval& each : inputs[values]->numbers)
        largest = std::max(largest, each.magnitude());
    }
    const double error = largest * (y.dtype == DType::f16 ? 0x1p-11 : 0x1p-8);
    for (Interval& each : y.numbers) {
      if (!each.has_finite()) continue;
      each.low -= error;
      each.high += error;
    }
  }

  Operands run_parts(const Op& op, const Ports& ports, Operands inputs) {
    const std::optional<Graph> parts = detail::expand(op, ports, registry_);
    if (!parts) fail("its parts are not known");
    std::erase(inputs, nullptr);
    return run(*parts, inputs, true);
  }

  /// This composition divides by the softmax's total last. A kernel may divide the weights instead,
  /// as ONNX's definition does, and as the composition does with any other `zeroed`.
  void allow_dividing_first(ops::Attention op, const Ports& ports, const Operands& inputs,
                            Bounds& y) {
    op.zeroed = ops::Attention::Zeroed::nan;
    const SharedBounds other = run_parts(op, ports, inputs)[0];
    const auto either = [](const Interval& a, const Interval& b) {
      return a.has_non_finite() || b.has_non_finite() ? a : hull(a, b);
    };
    std::ranges::transform(y.numbers, other->numbers, y.numbers.begin(), either);
  }

  Operands run_calls(const Op& op, const Ports& ports, const Operands& inputs) {
    CallMemory memory;
    std::vector<std::optional<detail::Operand>> sources;
    for (const SharedBounds& input : inputs) {
      sources.push_back(input ? std::optional(memory.bind(*input)) : std::nullopt);
    }
    Operands outputs;
    std::vector<detail::Operand> targets;
    for (int i = 0; i < ports.output_count(); ++i) {
      outputs.push_back(shared(Bounds::filled(ports.output_type(i), {})));
      targets.push_back(memory.bind(*outputs.back()));
    }
    detail::Scratch scratch(0);
    detail::RecycledVector<detail::Call> calls;
    detail::Lowering(sources, targets, scratch, calls).lower(op, sources, targets);
    const bool has_constant_weights = op.is<ops::Conv>() && inputs[1]->is_constant;
    for (const detail::Call& call : calls) {
      run_call(call, memory, kept_,
               has_constant_weights ? Sum::Method::winograd : Sum::Method::direct);
    }
    if (op.is<ops::Add>()) allow_folding(Primitive::add, inputs, *outputs[0], memory);
    if (op.is<ops::Mul>()) allow_folding(Primitive::mul, inputs, *outputs[0], memory);
    if (op.is<ops::Div>()) allow_folding(Primitive::div, inputs, *outputs[0], memory);
    return outputs;
  }

  /// A shift, or a constant scale, may become a part of the sums that it is applied to.
  void allow_folding(Primitive primitive, const Operands& inputs, Bounds& y, CallMemory& memory) {
    const auto is_kept = [](const Interval& x) { return x.kept_sum >= 0; };
    const auto spread = [&](Bounds& x) {
      return memory.read(detail::broadcast_to(memory.bind(x), y.shape));
    };
    for (int side = 0; side < (primitive == Primitive::div ? 1 : 2); ++side) {
      Bounds& sums = *inputs[side];
      Bounds& other = *inputs[1 - side];
      const bool may_fold = is_float(y.dtype) && (primitive == Primitive::add || other.is_constant);
      if (!may_fold || std::ranges::none_of(sums.numbers, is_kept)) continue;
      const Intervals a = spread(sums);
      const Intervals b = spread(other);
      for (std::size_t i = 0; i < a.size(); ++i) {
        y.numbers[i] = kept_.folded(y.numbers[i], primitive, y.lane(), a[i], b[i]);
      }
    }
  }

  Operands run_subgraph(const Graph& graph, const Operands& arguments) {
    return perhaps_stored(run(graph, perhaps_stored(arguments)));
  }

  Operands run_if(const ops::If& op, const Operands& inputs) {
    const Interval condition = inputs[0]->numbers[0];
    Operands results;
    if (condition.may_be_nonzero()) merge_into(results, run_subgraph(*op.then_branch, inputs));
    if (condition.may_be_zero()) merge_into(results, run_subgraph(*op.else_branch, inputs));
    return results;
  }

  Operands run_loop(const ops::Loop& op, const Ports& ports, const Operands& inputs) {
    Operands stacks;
    for (int i = op.carried; i < ports.output_count(); ++i) {
      const TensorType& type = ports.output_type(i);
      require(type.is_static(), "the oracle stacks values only in loops of known length");
      stacks.push_back(shared({type.element(), type.shape.sizes(), {}}));
    }
    Interval goes_on = inputs[0]->numbers[0];
    const Interval limit = inputs[1]->numbers[0];
    // The body takes the number of the trip in place of the limit.
    Operands arguments(inputs.begin() + 1, inputs.end());
    Operands results;
    for (std::int64_t trip = 0;; ++trip) {
      const auto done = static_cast<double>(trip);
      if (goes_on.may_be_zero() || done >= limit.low) {
        const Operands carried(arguments.begin() + 1, arguments.begin() + 1 + op.carried);
        merge_into(results, perhaps_stored(carried));
      }
      if (!goes_on.may_be_nonzero() || done >= limit.high) break;
      arguments[0] = shared(Bounds::of(Tensor::scalar(trip)));
      const Operands next = run_subgraph(*op.body, arguments);
      goes_on = next[0]->numbers[0];
      std::copy_n(next.begin() + 1, op.carried, arguments.begin() + 1);
      for (std::size_t i = 0; i < stacks.size(); ++i) {
        std::ranges::copy(next[1 + op.carried + i]->numbers,
                          std::back_inserter(stacks[i]->numbers));
      }
    }
    results.insert(results.end(), stacks.begin(), stacks.end());
    return results;
  }

  const Registry& registry_;
  bool rounds_anywhere_;
  bool has_half_products_ = false;
  KeptSums kept_;
  bool is_ordinary_ = true;
};

}  // namespace

Evaluation evaluate_on_intervals(const Graph& graph, const std::vector<Tensor>& inputs,
                                 HalfRounding rounding) {
  const auto evaluate = [&](IntervalEvaluator& evaluator) {
    Operands arguments;
    for (const Tensor& input : inputs) arguments.push_back(shared(Bounds::of(input)));
    Evaluation evaluation;
    for (const SharedBounds& output : evaluator.run(graph, arguments)) {
      evaluation.outputs.push_back(std::move(*output));
    }
    evaluation.is_ordinary = evaluator.is_ordinary();
    return evaluation;
  };
  IntervalEvaluator strict(graph.registry(), false);
  Evaluation evaluation = evaluate(strict);
  if (rounding == HalfRounding::where_stored || !strict.has_half_products()) return evaluation;
  IntervalEvaluator lenient(graph.registry(), true);
  return evaluate(lenient);
}

}  // namespace tenon::test
