/// ONNX's RNN, GRU and LSTM.

#include "io/onnx/operators/recurrent.hpp"

#include <tenon/io/onnx.hpp>

#include "op/attributes.hpp"

namespace tenon::detail::onnx {
namespace {

using namespace ops;
using Values = NodeImport::Values;

/// Rearranges the equal blocks along `axis`, of which each belongs to one gate.
AnyValue reordered(NodeImport& node, const AnyValue& x, std::int64_t axis, const Ints& order) {
  if (order.size() == 1) return x;
  Graph& g = node.graph();
  const Values blocks =
      g.values(g.add_node(Split{axis, order.size()}, {x}, node.part_name("gates")));
  Values parts;
  for (const std::int64_t gate : order) parts.push_back(blocks[gate]);
  return node.apply(Concat{axis}, parts);
}

/// [directions, `count` * n] as [directions, `count`, n].
AnyValue in_rows(NodeImport& node, const AnyValue& x, std::int64_t count) {
  return x ? node.apply(Regroup{{0, -4, count, -1}}, {x}) : x;
}

Recurrent::Direction direction_of(NodeImport& node) {
  const auto name = node.get<std::string>("direction", "forward");
  if (name == "bidirectional") return Recurrent::Direction::both;
  if (name == "reverse") return Recurrent::Direction::reverse;
  require(name == "forward", "direction cannot be ", in_quotes(name));
  return Recurrent::Direction::forward;
}

/// `op`, with the attributes that all layers have.
Op layer_of(NodeImport& node, Recurrent op) {
  op.direction = direction_of(node);
  op.activations = join(node.texts("activations"), " ");
  // ONNX does not say what an empty sequence ends in, and ONNX Runtime gives zeros.
  op.zero_if_empty = true;
  // To Recurrent, 0 would mean no clipping at all.
  require(node.get("clip", 1.0) > 0, "clip must be positive");
  Op found = op;
  for (const Source& source :
       {Source{"clip"}, Source{"alphas", "activation_alpha"}, Source{"betas", "activation_beta"}}) {
    if (const auto value = node.find(source.attribute)) found = found.with(source.field, *value);
  }
  return found;
}

/// `gates` has ONNX's position of each of Tenon's gates.
Values layer(NodeImport& node, const Op& op, const Ints& gates) {
  const AnyValue input_weights = node.input(1);
  const AnyValue state_weights = node.input(2);
  const bool batch_first = node.get("layout", false);
  const auto swapped = [&](const AnyValue& x) {
    return x && batch_first ? node.apply(Transpose{{1, 0, 2}}, {x}) : x;
  };
  if (node.find("hidden_size")) {
    const Shape shape{{}, {}, node.get<std::int64_t>("hidden_size", 0)};
    require(state_weights.shape().admits(shape), "hidden_size is ", shape[2], ", but R is ",
            state_weights.shape());
  }
  const AnyValue bias = in_rows(node, node.optional_input(3), 2);
  const Values ports{swapped(node.input(0)),
                     reordered(node, input_weights, 1, gates),
                     reordered(node, state_weights, 1, gates),
                     bias ? reordered(node, bias, 2, gates) : bias,
                     swapped(node.optional_input(5)),
                     swapped(node.optional_input(6)),
                     node.optional_input(4),
                     peepholes_of(node)};
  Values outputs = node.emit(op, ports);

  const int directions = op.as<Recurrent>()->direction == Recurrent::Direction::both ? 2 : 1;
  const AnyValue y = node.apply(Regroup{{0, 0, -4, directions, -1}}, {outputs[0]});
  outputs[0] = node.apply(Transpose{batch_first ? Ints{1, 0, 2, 3} : Ints{0, 2, 1, 3}}, {y});
  for (std::size_t i = 1; i < outputs.size(); ++i) outputs[i] = swapped(outputs[i]);
  return outputs;
}

Values rnn(NodeImport& node) { return layer(node, layer_of(node, {Cell::tanh}), {0}); }

Values gru(NodeImport& node) {
  const Recurrent op{.cell = Cell::gru, .reset_first = !node.get("linear_before_reset", false)};
  return layer(node, layer_of(node, op), {1, 0, 2});
}

Values lstm(NodeImport& node) { return layer(node, lstm_of(node), lstm_gates); }

}  // namespace

Op lstm_of(NodeImport& node) {
  return layer_of(node, {.cell = Cell::lstm, .coupled = node.get("input_forget", false)});
}

AnyValue peepholes_of(NodeImport& node) {
  const AnyValue rows = in_rows(node, node.optional_input(7), 3);
  return rows ? reordered(node, rows, 1, {0, 2, 1}) : rows;
}

std::vector<Mapping> recurrence() { return {{"RNN", rnn, 7}, {"GRU", gru, 7}, {"LSTM", lstm, 7}}; }

}  // namespace tenon::detail::onnx
