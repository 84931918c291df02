#pragma once

/// The operators that the passes in `train/` add to a graph: optimiser steps, and transforms
/// that wait for shapes.

#include <tenon/graph/graph.hpp>

namespace tenon {
namespace ops {

struct SgdUpdate {
  static constexpr auto sig = signature(
      {.name = "SgdUpdate",
       .types = {"T: {floats, complex}"},
       .inputs = {"mutable weight: T[...]", "gradient: T[...]", "rate: f64[]",
                  "mutable velocity?: T[...]", "skip?: bool[] // If true, nothing changes."},
       .doc = "A step of gradient descent, with momentum if there is a velocity."});
  double momentum = 0;
  double weight_decay = 0;
  bool nesterov = false;
  static constexpr auto attrs =
      fields(field("momentum", &SgdUpdate::momentum, {.min = 0}),
             field("weight_decay", &SgdUpdate::weight_decay,
                   {.min = 0, .doc = "This times the weight is added to the gradient."}),
             field("nesterov", &SgdUpdate::nesterov));

  void lower(detail::Lowering& node) const;
};

struct AdamUpdate {
  static constexpr auto sig =
      signature({.name = "AdamUpdate",
                 .types = {"T: {floats, complex}", "M: {f32, f64, complex}"},
                 .inputs = {"mutable weight: T[...]", "gradient: T[...]", "rate: f64[]",
                            "step: i64[] // The number of earlier steps.", "mutable mean: M[...]",
                            "mutable square: M[...]", "skip?: bool[] // If true, nothing changes."},
                 .doc = "A step of Adam. The two parts of a complex weight count as two weights."});
  double beta1 = 0.9;
  double beta2 = 0.999;
  double epsilon = 1e-8;
  double weight_decay = 0;
  static constexpr auto attrs =
      fields(field("beta1", &AdamUpdate::beta1, {.min = 0, .max = 1}),
             field("beta2", &AdamUpdate::beta2, {.min = 0, .max = 1}),
             field("epsilon", &AdamUpdate::epsilon, {.min = 0}),
             field("weight_decay", &AdamUpdate::weight_decay,
                   {.min = 0, .doc = "It acts on the weight directly, as in AdamW."}));

  void lower(detail::Lowering& node) const;
};

struct Gradient {
  static constexpr auto sig = signature(
      {.name = "Gradient",
       .inputs = {"arguments...: any // A gradient for each y, then the inputs of forward."},
       .outputs = {"gradients...: any"},
       .doc = "Gradients that wait for shapes to be known, and are then replaced by their parts."});
  Subgraph forward{};
  int heads = 1;
  static constexpr auto attrs =
      fields(field("forward", &Gradient::forward, {.doc = "Its outputs are the ys, then the xs."}),
             field("heads", &Gradient::heads, {.min = 1, .doc = "The number of ys."}));

  int input_count() const;
  int output_count() const;
  void infer(Inference& types) const;
  std::vector<AnyValue> compose(const std::vector<AnyValue>& arguments) const;
};

struct Jvp {
  static constexpr auto sig = signature(
      {.name = "Jvp",
       .inputs = {"arguments...: any // A tangent for each x, then the inputs of forward."},
       .outputs = {"tangents...: any"},
       .doc = "Forward derivatives that wait for shapes to be known, and are then replaced by "
              "their parts."});
  Subgraph forward{};
  int tangents = 1;
  static constexpr auto attrs =
      fields(field("forward", &Jvp::forward, {.doc = "Its outputs are the ys, then the xs."}),
             field("tangents", &Jvp::tangents, {.min = 1, .doc = "The number of xs."}));

  int input_count() const;
  int output_count() const;
  void infer(Inference& types) const;
  std::vector<AnyValue> compose(const std::vector<AnyValue>& arguments) const;
};

struct Vmap {
  static constexpr auto sig =
      signature({.name = "Vmap",
                 .inputs = {"arguments...: any"},
                 .outputs = {"results...: any"},
                 .doc = "Runs a graph for each position of a new first axis. Its parts work on all "
                        "positions at once."});
  Subgraph body{};
  int mapped = 1;
  static constexpr auto attrs =
      fields(field("body", &Vmap::body),
             field("mapped", &Vmap::mapped,
                   {.min = 1, .doc = "How many of the first arguments have that axis."}));

  int input_count() const;
  int output_count() const;
  void infer(Inference& types) const;
  std::vector<AnyValue> compose(const std::vector<AnyValue>& arguments) const;
};

inline constexpr auto training = operators<SgdUpdate, AdamUpdate, Gradient, Jvp, Vmap>;

}  // namespace ops

extern template detail::Records detail::records(decltype(ops::training)&);

}  // namespace tenon
