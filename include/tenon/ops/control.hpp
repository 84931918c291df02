#pragma once

/// Loops. `If` is among the structural operators.

#include <tenon/ops/structural.hpp>

namespace tenon {
namespace ops {

/// The body takes the iteration's number, as an i64 scalar, and then the arguments. It gives
/// whether to go on, the next values of the carried arguments, and any values to be stacked.
/// The results are the last carried values and then the stacks, which have a new first axis.
/// The last of them may instead be *joined*: each iteration appends a vector of any length.
struct Loop {
  static constexpr auto sig =
      signature({.name = "Loop",
                 .inputs = {"condition: bool // Whether to start.",
                            "limit: i64 // The most iterations.", "arguments...: any"},
                 .outputs = {"results...: any"},
                 .doc = "Runs a graph while a condition holds, carrying some values from each "
                        "iteration to the next and stacking others."});
  Subgraph body{};
  int carried = 0;
  int joined = 0;
  static constexpr auto attrs = fields(
      field("body", &Loop::body),
      field("carried", &Loop::carried,
            {.min = 0,
             .max = 1 << 20,
             .doc = "How many of the first arguments each iteration replaces."}),
      field("joined", &Loop::joined,
            {.min = 0,
             .max = 1 << 20,
             .doc = "How many of the last results are vectors that are joined end to end."}));

  int input_count() const;
  int output_count() const;
  void infer(Inference& types) const;
};

/// The arguments are the carried values, the sequences, and any that the body is given whole.
/// The body takes one slice of each sequence, without its axis, and gives the next carried values
/// and any values to be stacked.
struct Scan {
  static constexpr auto sig = signature(
      {.name = "Scan",
       .inputs = {"arguments...: any"},
       .outputs = {"results...: any"},
       .doc = "Runs a graph on successive slices of sequences, carrying some values from each "
              "step to the next and stacking others."});
  Subgraph body{};
  int carried = 0;
  std::vector<std::int64_t> input_axes{0};
  std::vector<std::int64_t> output_axes{};
  std::vector<std::int64_t> reversed_inputs{};
  std::vector<std::int64_t> reversed_outputs{};
  static constexpr auto attrs = fields(
      field("body", &Scan::body),
      field(
          "carried", &Scan::carried,
          {.min = 0, .max = 1 << 20, .doc = "How many of the first arguments each step replaces."}),
      field("input_axes", &Scan::input_axes, {.doc = "For each sequence, the axis to go along."}),
      field("output_axes", &Scan::output_axes,
            {.doc = "For each stack, where its new axis is. Empty means first."}),
      field("reversed_inputs", &Scan::reversed_inputs,
            {.min = 0, .max = 1, .doc = "For each sequence, whether it is read from its end."}),
      field("reversed_outputs", &Scan::reversed_outputs,
            {.min = 0, .max = 1, .doc = "For each stack, whether it is filled from its end."}));

  int input_count() const;
  int output_count() const;
  void infer(Inference& types) const;
  std::vector<AnyValue> compose(const std::vector<AnyValue>& arguments) const;
};

struct Fail {
  static constexpr auto sig =
      signature({.name = "Fail",
                 .outputs = {"never: any"},
                 .doc = "What folding leaves of a branch that it finds to be invalid. Taking the "
                        "branch is an error."});
  std::string reason{};
  static constexpr auto attrs = fields(field("reason", &Fail::reason));

  void infer(Inference& /*types*/) const { fail(reason); }
};

struct Parameter {
  static constexpr auto sig = signature(
      {.name = "Parameter",
       .outputs = {"value: any"},
       .doc = "What the lambda of repeat or vmap is called with. It never runs: the nodes "
              "that read it are copied into a subgraph, and pruning drops the originals."});
};

inline constexpr auto control = operators<Loop, Scan, Fail, Parameter>;

}  // namespace ops

extern template detail::Records detail::records(decltype(ops::control)&);

}  // namespace tenon
