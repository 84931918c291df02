#pragma once

/// Recurrent layers: plain RNNs, LSTMs and GRUs.

#include <tenon/graph/graph.hpp>

namespace tenon {
namespace ops {

/// The equations are cuDNN's. An LSTM's gates are input, forget, candidate and output. A GRU's are
/// reset, update and candidate, and by default it resets the state's product rather than the state.
enum class Cell : std::uint8_t { relu, tanh, lstm, gru };

struct Recurrent {
  static constexpr auto sig = signature(
      {.name = "Recurrent",
       .types = {"T: floats"},
       .inputs =
           {"x: T[steps, batch, features]", "input_weights: T[directions, rows, features]",
            "state_weights: T[directions, rows, units]", "bias?: T[directions, 2, rows]",
            "state?: T[directions, batch, units]", "memory?: T[directions, batch, units]",
            "lengths?: i32[batch] // Later steps keep the states, and give zeros.",
            "peepholes?: T[directions, 3, units] // The memory's weights in an LSTM's gates."},
       .outputs = {"y: T[steps, batch, width]", "last...: T[directions, batch, units]"},
       .doc = "One recurrent layer. The rows are the units of each gate in turn, and each of the "
              "two products has a bias. States start at 0 unless given; only an LSTM has a memory. "
              "It gives every step's state, then the last state and the last memory."});
  enum class Direction : std::uint8_t { forward, reverse, both };
  Cell cell = Cell::tanh;
  Direction direction = Direction::forward;
  std::string activations{};
  Floats alphas{};
  Floats betas{};
  float clip = 0;
  bool reset_first = false;
  bool coupled = false;
  bool zero_if_empty = false;
  static constexpr auto attrs =
      fields(field("cell", &Recurrent::cell, {.choices = "relu|tanh|lstm|gru"}),
             field("direction", &Recurrent::direction,
                   {.choices = "forward|reverse|both", .doc = "With both, y has forward first."}),
             field("activations", &Recurrent::activations,
                   {.doc = "In place of the cell's own, ONNX's names of those for the gates, the "
                           "candidate and the memory, as far as it has them. Spaces part them, and "
                           "each direction has its own."}),
             field("alphas", &Recurrent::alphas, {.doc = "For those activations that have one."}),
             field("betas", &Recurrent::betas, {.doc = "Likewise."}),
             field("clip", &Recurrent::clip,
                   {.min = 0, .doc = "Unless 0, it bounds what gates and candidates are made of."}),
             field("reset_first", &Recurrent::reset_first,
                   {.doc = "A GRU resets the state, and then takes its product."}),
             field("coupled", &Recurrent::coupled,
                   {.doc = "An LSTM's forget gate is 1 minus its input gate."}),
             field("zero_if_empty", &Recurrent::zero_if_empty,
                   {.doc = "The last states of a sequence of no steps are 0, not the first."}));

  int output_count() const { return cell == Cell::lstm ? 3 : 2; }
  void infer(Inference& types) const;
  std::vector<AnyValue> compose(AnyValue x, AnyValue input_weights, AnyValue state_weights,
                                AnyValue bias, AnyValue state, AnyValue memory, AnyValue lengths,
                                AnyValue peepholes) const;
  static Op for_packed_weights(const Ints& sides);
};

struct RecurrentStack {
  static constexpr auto sig = signature(
      {.name = "RecurrentStack",
       .types = {"T: floats"},
       .inputs = {"x: T[steps, batch, features]", "parameters: T[count]",
                  "state?: T[passes, batch, units]", "memory?: T[passes, batch, units]"},
       .outputs = {"y: T[steps, batch, width]", "last...: T[passes, batch, units]"},
       .doc = "Recurrent layers whose parameters are packed as for cuDNN: the input and state "
              "weights of each layer and direction, then all their biases."});
  Cell cell = Cell::tanh;
  std::int64_t units = 1;
  std::int64_t layers = 1;
  bool bidirectional = false;
  static constexpr auto attrs =
      fields(field("cell", &RecurrentStack::cell, {.choices = "relu|tanh|lstm|gru"}),
             field("units", &RecurrentStack::units, {.min = 1, .max = 1 << 20}),
             field("layers", &RecurrentStack::layers, {.min = 1, .max = 1 << 10}),
             field("bidirectional", &RecurrentStack::bidirectional));

  int output_count() const { return Recurrent{cell}.output_count(); }
  void infer(Inference& types) const;
  std::vector<AnyValue> compose(AnyValue x, AnyValue parameters, AnyValue state,
                                AnyValue memory) const;
};

inline constexpr auto recurrence = operators<Recurrent, RecurrentStack>;

}  // namespace ops

extern template detail::Records detail::records(decltype(ops::recurrence)&);

}  // namespace tenon
