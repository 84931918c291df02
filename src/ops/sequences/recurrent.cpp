/// A recurrent layer is one product for the inputs of all steps, and then a loop whose body has the
/// product for the state and the gates.

#include <tenon/ops/activation.hpp>
#include <tenon/ops/linear.hpp>
#include <tenon/ops/movement.hpp>
#include <tenon/ops/operators.hpp>
#include <tenon/ops/recurrent.hpp>
#include <tenon/ops/shaping.hpp>

#include "ops/control/control.hpp"
#include "ops/elementwise/formula.hpp"
#include "ops/movement/movement.hpp"
#include "ops/movement/open_sizes.hpp"
#include "ops/sequences/cell_activations.hpp"
#include "ops/sequences/heads.hpp"
#include "ops/sequences/lstm_cell.hpp"
#include "ops/sequences/recurrent_layer.hpp"

namespace tenon {

template detail::Records detail::records(decltype(ops::recurrence)&);

namespace ops {
namespace {

using Values = std::vector<AnyValue>;
using detail::gate_count;
using detail::StateProjections;

AnyValue range(AnyValue x, std::int64_t first, std::int64_t count) {
  return x ? detail::part_of(x, 0, first, count) : x;
}

/// x[i], if there is an x.
AnyValue item(AnyValue x, std::int64_t i) {
  return x ? x.graph().add(Squeeze{{0}}, range(x, i, 1)) : x;
}

AnyValue reshaped(AnyValue x, const Ints& shape) { return x.graph().add(Reshape{shape}, x); }

AnyValue joined(const Values& parts, std::int64_t axis) {
  return parts.size() == 1 ? parts[0] : parts[0].graph().add(Concat{axis}, parts);
}

/// Joins the outputs of several runs, from output `first` on, along their first axis.
void append_joined(Values& results, const std::vector<Values>& runs, std::size_t first) {
  for (std::size_t i = first; i < runs[0].size(); ++i) {
    Values parts;
    for (const Values& run : runs) parts.push_back(run[i]);
    results.push_back(joined(parts, 0));
  }
}

using States = detail::CellStates;

/// One direction of a layer.
class Pass {
 public:
  Pass(const Recurrent& op, std::vector<detail::Activation> activations,
       const StateProjections& recur, const AnyValue& peepholes)
      : op_(op), activations_(std::move(activations)), recur_(recur) {
    for (int i = 0; i < 3; ++i) peepholes_.push_back(range(peepholes, i, 1));
  }

  States step(const AnyValue& from_input, const States& before) const {
    const AnyValue from_state = recur_.gates(before.state);
    if (op_.cell == Cell::lstm) return lstm(split(from_input + from_state, 4), before.memory);
    if (op_.cell == Cell::gru) return {gru(split(from_input, 3), from_state, before.state), {}};
    return {gate(from_input + from_state), {}};
  }

  States lstm(const Values& sums, const AnyValue& before) const {
    const auto gate_with_peephole = [&](const AnyValue& sum, int which, const AnyValue& memory) {
      return gate(peepholes_[which] ? sum + peepholes_[which] * memory : sum);
    };
    const AnyValue input = gate_with_peephole(sums[0], 0, before);
    const AnyValue kept =
        (op_.coupled ? 1 - input : gate_with_peephole(sums[1], 1, before)) * before;
    const AnyValue memory = kept + input * candidate(sums[2]);
    const AnyValue shown = activations_[2](memory);
    return {gate_with_peephole(sums[3], 2, memory) * shown, memory};
  }

 private:
  static Values split(const AnyValue& x, int count) {
    return x.graph().values(x.graph().add_node(Split{.axis = -1, .count = count}, {x}));
  }
  AnyValue clipped(const AnyValue& x) const {
    return op_.clip > 0 ? x.graph().add(Clip{-op_.clip, op_.clip}, x) : x;
  }
  AnyValue gate(const AnyValue& x) const { return activations_[0](clipped(x)); }
  AnyValue candidate(const AnyValue& x) const { return activations_[1](clipped(x)); }

  AnyValue gru(const Values& input, const AnyValue& from_state, const AnyValue& before) const {
    const Values state = split(from_state, op_.reset_first ? 2 : 3);
    const AnyValue reset = gate(input[0] + state[0]);
    const AnyValue fresh = candidate(
        input[2] + (op_.reset_first ? recur_.after_reset(reset * before) : reset * state[2]));
    const AnyValue update = gate(input[1] + state[1]);
    return fresh + update * (before - fresh);
  }

  const Recurrent& op_;
  std::vector<detail::Activation> activations_;
  StateProjections recur_;
  Values peepholes_;
};

/// What the steps of one direction read, in f32 if the layer has a half type.
struct StepInputs {
  /// The input's part of the gates, which one product has made for all steps.
  AnyValue projected;
  /// Whether a step is beyond its sequence's length, if lengths are given.
  AnyValue has_ended;
  StateProjections recur;
  AnyValue peepholes;
};

/// Returns the next state, any next memory, and the output. `inputs` are those of this step alone.
Values one_step(const Recurrent& op, int direction, const StepInputs& inputs, Values states) {
  const Pass pass(op, detail::cell_activations(op, direction), inputs.recur, inputs.peepholes);
  const States next =
      pass.step(inputs.projected, {states[0], op.cell == Cell::lstm ? states[1] : AnyValue()});
  const auto unless_ended = [&](const AnyValue& x, const AnyValue& otherwise) -> AnyValue {
    return inputs.has_ended ? x.graph().add(Where{}, inputs.has_ended, otherwise, x) : x;
  };
  states[0] = unless_ended(next.state, states[0]);
  if (next.memory) states[1] = unless_ended(next.memory, states[1]);
  states.push_back(inputs.has_ended ? detail::masked_fill(next.state, inputs.has_ended, 0)
                                    : next.state);
  return states;
}

/// Returns the last states and then every step's output. The states are [1, batch, units].
Values all_steps(const Recurrent& op, int direction, const StepInputs& inputs, Values states) {
  const Size steps = inputs.projected.shape()[0].extent();
  // A model that is given one step at a time should not pay for slicing and stacking.
  if (same_size(steps, 1)) return one_step(op, direction, inputs, std::move(states));

  const bool reverses = op.direction == Recurrent::Direction::reverse || direction == 1;
  const auto iterate = [&](const AnyValue& step, const Values& before, const Values& given) {
    const AnyValue position = reverses ? detail::from_end(step) : step;
    const auto slice = [&](const AnyValue& x) -> AnyValue {
      return x ? x.graph().add(Gather{}, x, position) : x;
    };
    const StateProjections recur{{given[2], inputs.recur.gates.packed, given[3]},
                                 {given[4], inputs.recur.after_reset.packed, given[5]}};
    return one_step(op, direction, {slice(given[0]), slice(given[1]), recur, given[6]}, before);
  };
  const auto& [projected, has_ended, recur, peepholes] = inputs;
  for (AnyValue& state : states) state = item(state, 0);
  Values results =
      detail::add_counted_loop(projected.graph(), steps, states,
                               {projected, has_ended, recur.gates.weights, recur.gates.bias,
                                recur.after_reset.weights, recur.after_reset.bias, peepholes},
                               iterate);
  for (std::size_t i = 0; i < states.size(); ++i) {
    results[i] = projected.graph().add(Unsqueeze{{0}}, results[i]);
  }
  if (reverses) results.back() = detail::reversed_stack(results.back());
  return results;
}

AnyValue in_compute_type(const AnyValue& x) { return x ? detail::widened(x) : x; }

/// Unlike `widened`, this is folded however large the weights are, so that the loop gets a constant
/// and packs it only once.
AnyValue as_step_weights(const AnyValue& weights) {
  return detail::is_half(weights.type()) ? AnyValue(weights.graph().add<float>(Cast{}, weights))
                                         : weights;
}

/// Where each part of a RecurrentStack's parameters lies.
struct Packing {
  const RecurrentStack& op;
  std::int64_t first_features;
  std::int64_t directions = op.bidirectional ? 2 : 1;
  std::int64_t rows = gate_count(op.cell) * op.units;

  std::int64_t features(std::int64_t layer) const {
    return layer == 0 ? first_features : directions * op.units;
  }
  std::int64_t weights_before(std::int64_t layer) const {
    if (layer == 0) return 0;
    const std::int64_t columns = (layer - 1) * features(1) + layer * op.units;
    return detail::checked_multiply(directions * rows, detail::checked_add(features(0), columns));
  }
  std::int64_t biases_before(std::int64_t layer) const {
    return detail::checked_add(weights_before(op.layers), layer * directions * 2 * rows);
  }
};

}  // namespace

void Recurrent::infer(Inference& types) const {
  require(cell == Cell::lstm || !(types.has_input(5) || types.has_input(7)),
          "only an LSTM has a memory");
  const int directions = detail::direction_count(*this);
  detail::cell_activations(*this, 0);
  types.refine_input(2, {directions, {}, {}});
  const std::int64_t units = types.input(2)[2].size();
  types.refine_input(2, {directions, detail::checked_multiply(gate_count(cell), units), units});
  types.refine_output(0, {{}, {}, directions * units});
  for (int i = 1; i < types.output_count(); ++i) types.refine_output(i, {directions, {}, units});
}

Values Recurrent::compose(AnyValue x, AnyValue input_weights, AnyValue state_weights, AnyValue bias,
                          AnyValue state, AnyValue memory, AnyValue lengths,
                          AnyValue peepholes) const {
  const std::int64_t units = state_weights.shape()[2].size();
  const auto weights_of = [&](int d) -> detail::DirectionWeights {
    const detail::Projection input{detail::widened(item(input_weights, d))};
    const AnyValue all = as_step_weights(item(state_weights, d));
    if (!detail::resets_first(*this)) return {input, {{all}}};
    return {input, {{range(all, 0, 2 * units)}, {range(all, 2 * units, units)}}};
  };
  return detail::add_recurrent_layer(*this, units, {x, bias, state, memory, lengths, peepholes},
                                     weights_of);
}

}  // namespace ops

AnyValue detail::Projection::operator()(const AnyValue& x) const {
  Graph& g = x.graph();
  const AnyValue product = packed ? AnyValue(g.add(*packed, x, weights))
                                  : AnyValue(g.add(ops::MatMul{.transpose_b = true}, x, weights));
  return bias ? product + bias : product;
}

std::vector<AnyValue> detail::add_recurrent_layer(
    const ops::Recurrent& op, std::int64_t units, RecurrentInputs inputs,
    const std::function<DirectionWeights(int)>& weights_of) {
  using ops::Values;
  auto& [x, bias, state, memory, lengths, peepholes] = inputs;
  Graph& g = x.graph();
  const DType dtype = x.dtype();
  const Size steps = x.shape()[0].extent();
  const Shape state_shape{1, x.shape()[1].extent(), units};
  // A loop rounds what it carries to its type, so half types are widened here.
  x = widened(x);
  AnyValue has_ended;
  AnyValue is_empty;
  if (lengths && !same_size(steps, 0)) {
    lengths = g.add(ops::Unsqueeze{{1}}, checked_up_to(lengths, steps));
    has_ended = counting(g, {steps, 1, 1}) >= lengths;
    // The steps beyond a length are computed and then dropped. A NaN in them would still reach the
    // weights' gradients, since 0 * NaN is NaN.
    x = masked_fill(x, has_ended, 0);
    if (op.zero_if_empty) is_empty = lengths <= 0;
  } else if (op.zero_if_empty && (state || memory) && !(steps.is_constant() && steps > 0)) {
    is_empty = size_value(g, steps) <= 0;
  }
  std::vector<Values> runs;
  Values sequences;
  for (int d = 0; d < direction_count(op); ++d) {
    const auto initial = [&](AnyValue given) {
      if (!given) return full(g, {inputs.x.dtype(), state_shape}, 0);
      given = widened(ops::range(given, d, 1));
      return is_empty ? masked_fill(given, is_empty, 0) : given;
    };
    const AnyValue biases = ops::in_compute_type(ops::item(bias, d));
    auto [project, recur] = weights_of(d);
    project.bias = ops::item(biases, 0);
    recur.gates.bias = ops::item(biases, 1);
    // Only a GRU does anything to the state's part before it is added to the input's.
    if (biases && op.cell != ops::Cell::gru)
      project.bias = project.bias + std::exchange(recur.gates.bias, {});
    if (resets_first(op)) {
      recur.after_reset.bias = ops::range(recur.gates.bias, 2 * units, units);
      recur.gates.bias = ops::range(recur.gates.bias, 0, 2 * units);
    }

    Values states{initial(state)};
    if (op.cell == ops::Cell::lstm) states.push_back(initial(memory));
    Values run = ops::all_steps(
        op, d, {project(x), has_ended, recur, ops::in_compute_type(ops::item(peepholes, d))},
        states);
    for (AnyValue& result : run) result = cast(result, dtype);
    sequences.push_back(run.back());
    run.pop_back();
    runs.push_back(std::move(run));
  }
  Values results{ops::joined(sequences, 2)};
  ops::append_joined(results, runs, 0);
  return results;
}

namespace ops {

void RecurrentStack::infer(Inference& types) const {
  require(cell == Cell::lstm || !types.has_input(3), "only an LSTM has a memory");
  const int directions = bidirectional ? 2 : 1;
  const Shape states{layers * directions, {}, units};
  for (int i = 2; i < types.input_count(); ++i) {
    if (types.has_input(i)) types.refine_input(i, states);
  }
  types.refine_output(0, {{}, {}, directions * units});
  for (int i = 1; i < types.output_count(); ++i) types.refine_output(i, states);
  types.refine_input(1, {Packing{*this, types.input(0)[2].size()}.biases_before(layers)});
}

Values RecurrentStack::compose(AnyValue x, AnyValue parameters, AnyValue state,
                               AnyValue memory) const {
  Graph& g = x.graph();
  const Packing packing{*this, x.shape()[2].size()};
  const std::int64_t directions = packing.directions;
  const std::int64_t rows = packing.rows;
  const Recurrent layer{cell,
                        bidirectional ? Recurrent::Direction::both : Recurrent::Direction::forward};
  std::vector<Values> runs;
  for (std::int64_t i = 0; i < layers; ++i) {
    const std::int64_t features = packing.features(i);
    const AnyValue packed =
        range(parameters, packing.weights_before(i), directions * rows * (features + units));
    const Values weights =
        g.values(g.add_node(Split{.axis = 1, .sizes = {rows * features, rows * units}},
                            {reshaped(packed, {directions, -1})}));
    const AnyValue biases = range(parameters, packing.biases_before(i), directions * 2 * rows);
    runs.push_back(g.values(g.add_node(
        layer,
        {x, reshaped(weights[0], {directions, rows, features}),
         reshaped(weights[1], {directions, rows, units}), reshaped(biases, {directions, 2, rows}),
         range(state, i * directions, directions), range(memory, i * directions, directions)})));
    x = runs.back()[0];
  }
  Values results{x};
  append_joined(results, runs, 1);
  return results;
}

}  // namespace ops

detail::CellStates detail::lstm_cell(const ops::Recurrent& layer, int direction,
                                     const std::vector<AnyValue>& sums, const AnyValue& memory,
                                     const AnyValue& peepholes) {
  return ops::Pass(layer, cell_activations(layer, direction), {}, peepholes).lstm(sums, memory);
}

}  // namespace tenon
