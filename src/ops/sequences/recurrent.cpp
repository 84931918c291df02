#include <tenon/ops/activation.hpp>
#include <tenon/ops/linear.hpp>
#include <tenon/ops/movement.hpp>
#include <tenon/ops/operators.hpp>
#include <tenon/ops/recurrent.hpp>
#include <tenon/ops/shaping.hpp>

#include "core/limits.hpp"
#include "ops/elementwise/formula.hpp"
#include "ops/movement/movement.hpp"
#include "ops/sequences/cell_activations.hpp"
#include "ops/sequences/heads.hpp"

namespace tenon {

template detail::Records detail::records(decltype(ops::recurrence)&);

namespace ops {
namespace {

using Values = std::vector<AnyValue>;

/// This lets a sequence that is too long to unroll be refused before any work is done.
constexpr int least_nodes_per_step = 4;

int gate_count(Cell cell) { return std::array{1, 1, 4, 3}[static_cast<int>(cell)]; }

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

/// x times the transpose of weights[rows, columns], plus bias[rows] if there is one.
struct Projection {
  AnyValue weights;
  AnyValue bias;

  Projection rows(std::int64_t first, std::int64_t count) const {
    return {range(weights, first, count), range(bias, first, count)};
  }
  AnyValue operator()(AnyValue x) const {
    const AnyValue product = x.graph().add(MatMul{.transpose_b = true}, x, weights);
    return bias ? product + bias : product;
  }
};

struct States {
  AnyValue state;
  AnyValue memory;
};

/// One direction of a layer.
class Pass {
 public:
  Pass(const Recurrent& op, std::vector<detail::Activation> activations, const Projection& recur,
       const AnyValue& peepholes)
      : op_(op), activations_(std::move(activations)), recur_(recur) {
    for (int i = 0; i < 3; ++i) peepholes_.push_back(range(peepholes, i, 1));
    if (op.cell != Cell::gru || !op.reset_first) return;
    const std::int64_t units = recur.weights.shape()[1].size();
    recur_ = recur.rows(0, 2 * units);
    recur_after_reset_ = recur.rows(2 * units, units);
  }

  States step(const AnyValue& from_input, const States& before) const {
    const AnyValue from_state = recur_(before.state);
    if (op_.cell == Cell::lstm) return lstm(split(from_input + from_state, 4), before.memory);
    if (op_.cell == Cell::gru) return {gru(split(from_input, 3), from_state, before.state), {}};
    return {gate(from_input + from_state), {}};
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

  /// `sums` are what the input, forget, candidate and output gates are made from.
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

  AnyValue gru(const Values& input, const AnyValue& from_state, const AnyValue& before) const {
    const Values state = split(from_state, op_.reset_first ? 2 : 3);
    const AnyValue reset = gate(input[0] + state[0]);
    const AnyValue fresh = candidate(
        input[2] + (op_.reset_first ? recur_after_reset_(reset * before) : reset * state[2]));
    const AnyValue update = gate(input[1] + state[1]);
    return fresh + update * (before - fresh);
  }

  const Recurrent& op_;
  std::vector<detail::Activation> activations_;
  Projection recur_;
  Projection recur_after_reset_;
  Values peepholes_;
};

/// Returns every step's state, then the last states. `projected` is the input's part of the gates,
/// which one product has made for all steps. `lengths` is [batch, 1], if it is given.
Values unroll(const Pass& pass, bool reverse, AnyValue projected, AnyValue lengths, States now) {
  Graph& g = projected.graph();
  const std::int64_t steps = projected.shape()[0].size();
  detail::check_limit(g.registry().limits(), &Limits::nodes,
                      g.size() + least_nodes_per_step * steps);
  Values sequence(steps);
  for (std::int64_t i = 0; i < steps; ++i) {
    const std::int64_t t = reverse ? steps - 1 - i : i;
    const States next = pass.step(range(projected, t, 1), now);
    const AnyValue goes_on = lengths ? lengths > t : AnyValue();
    const auto unless_ended = [&](const AnyValue& x, const AnyValue& otherwise) -> AnyValue {
      return goes_on && x ? g.add(Where{}, goes_on, x, otherwise) : x;
    };
    sequence[t] = unless_ended(next.state, detail::as_value(0, next.state));
    now = {unless_ended(next.state, now.state), unless_ended(next.memory, now.memory)};
  }
  Values results{steps > 0 ? joined(sequence, 0) : range(now.state, 0, 0), now.state};
  if (now.memory) results.push_back(now.memory);
  return results;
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
  const int directions = direction == Direction::both ? 2 : 1;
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
  Graph& g = x.graph();
  const std::int64_t steps = x.shape()[0].size();
  const Ints state_shape{1, x.shape()[1].size(), state_weights.shape()[2].size()};
  if (steps == 0) lengths = {};
  if (lengths) {
    lengths = g.add(Unsqueeze{{1}}, detail::checked_up_to(lengths, steps));
    // The steps beyond a length are computed and then dropped. A NaN in them would still reach the
    // weights' gradients, since 0 * NaN is NaN.
    x = detail::masked_fill(x, detail::counting(g, {steps, 1, 1}) >= lengths, 0);
  }
  std::vector<Values> runs;
  Values sequences;
  for (int d = 0; d < state_weights.shape()[0].size(); ++d) {
    const Values biases{item(item(bias, d), 0), item(item(bias, d), 1)};
    const auto initial = [&](AnyValue given) {
      if (!given || (zero_if_empty && steps == 0)) {
        return detail::full(g, {x.dtype(), state_shape}, 0);
      }
      given = range(given, d, 1);
      return zero_if_empty && lengths ? detail::masked_fill(given, lengths <= 0, 0) : given;
    };
    const AnyValue projected = Projection{item(input_weights, d), biases[0]}(x);
    const Projection recur{item(state_weights, d), biases[1]};
    const Pass pass(*this, detail::cell_activations(*this, d), recur, item(peepholes, d));
    runs.push_back(unroll(pass, direction == Direction::reverse || d == 1, projected, lengths,
                          {initial(state), cell == Cell::lstm ? initial(memory) : AnyValue()}));
    sequences.push_back(runs.back()[0]);
  }
  Values results{joined(sequences, 2)};
  append_joined(results, runs, 1);
  return results;
}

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
}  // namespace tenon
