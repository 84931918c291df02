#include <tenon/ops/activation.hpp>
#include <tenon/ops/linear.hpp>
#include <tenon/ops/movement.hpp>
#include <tenon/ops/operators.hpp>
#include <tenon/ops/recurrent.hpp>
#include <tenon/ops/structural.hpp>

namespace tenon {

template detail::Records detail::records(decltype(ops::recurrence)&);

namespace ops {
namespace {

using Values = std::vector<AnyValue>;

int gate_count(Cell cell) { return std::array{1, 1, 4, 3}[static_cast<int>(cell)]; }

AnyValue range(AnyValue x, std::int64_t first, std::int64_t count) {
  return x ? x.graph().add(Slice{{first}, {first + count}}, x) : x;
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

/// x times the transpose of weights[1, rows, columns], plus bias.
class Projection {
 public:
  Projection(AnyValue weights, AnyValue bias)
      : matrix_(
            weights.graph().add(Transpose{}, reshaped(weights, {weights.shape()[1].size(), -1}))),
        bias_(bias) {}

  AnyValue operator()(AnyValue x) const {
    const AnyValue product = x.graph().add(MatMul{}, x, matrix_);
    return bias_ ? product + bias_ : product;
  }

 private:
  AnyValue matrix_;
  AnyValue bias_;
};

struct States {
  AnyValue state;
  AnyValue memory;
};

States step(Cell cell, AnyValue from_input, AnyValue from_state, const States& before) {
  Graph& g = from_input.graph();
  const auto gates = [&](AnyValue x) -> Values {
    return g.values(g.add_node(Split{.axis = -1, .count = gate_count(cell)}, {x}));
  };
  const auto sigmoid = [&](AnyValue x) -> AnyValue { return g.add(Sigmoid{}, x); };
  const auto tanh = [&](AnyValue x) -> AnyValue { return g.add(Tanh{}, x); };
  switch (cell) {
    case Cell::relu: return {g.add(Relu{}, from_input + from_state), {}};
    case Cell::tanh: return {tanh(from_input + from_state), {}};
    case Cell::lstm: {
      const Values gate = gates(from_input + from_state);
      const AnyValue kept = sigmoid(gate[1]) * before.memory;
      const AnyValue candidate = tanh(gate[2]);
      const AnyValue memory = kept + sigmoid(gate[0]) * candidate;
      const AnyValue shown = tanh(memory);
      return {sigmoid(gate[3]) * shown, memory};
    }
    case Cell::gru: break;
  }
  const Values input = gates(from_input);
  const Values state = gates(from_state);
  const AnyValue candidate = tanh(input[2] + sigmoid(input[0] + state[0]) * state[2]);
  const AnyValue update = sigmoid(input[1] + state[1]);
  return {candidate + update * (before.state - candidate), {}};
}

/// Every step's state, then the last states. The input's products are made for all steps at once.
Values unroll(Cell cell, bool reverse, AnyValue projected, const Projection& recur, States now) {
  const std::int64_t steps = projected.shape()[0].size();
  require(steps > 0, "a sequence needs at least one step");
  Values sequence(steps);
  for (std::int64_t i = 0; i < steps; ++i) {
    const std::int64_t t = reverse ? steps - 1 - i : i;
    const AnyValue from_input = range(projected, t, 1);
    now = step(cell, from_input, recur(now.state), now);
    sequence[t] = now.state;
  }
  Values results{joined(sequence, 0), now.state};
  if (cell == Cell::lstm) results.push_back(now.memory);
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
  require(cell == Cell::lstm || !types.has_input(5), "only an LSTM has a memory");
  const int directions = direction == Direction::both ? 2 : 1;
  types.refine_input(2, {directions, {}, {}});
  const std::int64_t units = types.input(2)[2].size();
  types.refine_input(2, {directions, detail::checked_multiply(gate_count(cell), units), units});
  types.refine_output(0, {{}, {}, directions * units});
  for (int i = 1; i < types.output_count(); ++i) types.refine_output(i, {directions, {}, units});
}

Values Recurrent::compose(AnyValue x, AnyValue input_weights, AnyValue state_weights, AnyValue bias,
                          AnyValue state, AnyValue memory) const {
  const Tensor zeros(x.dtype(), {1, x.shape()[1].size(), state_weights.shape()[2].size()});
  std::vector<Values> runs;
  Values sequences;
  for (int d = 0; d < state_weights.shape()[0].size(); ++d) {
    const auto projection = [&](AnyValue weights, int which) {
      const AnyValue own = bias ? range(reshaped(range(bias, d, 1), {2, -1}), which, 1) : bias;
      return Projection(range(weights, d, 1), own);
    };
    const auto initial = [&](AnyValue given) {
      return given ? range(given, d, 1) : x.graph().constant(zeros);
    };
    const AnyValue projected = projection(input_weights, 0)(x);
    const Projection recur = projection(state_weights, 1);
    runs.push_back(unroll(cell, direction == Direction::reverse || d == 1, projected, recur,
                          {initial(state), initial(memory)}));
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
