#pragma once

/// The operators that passes and the runtime know by name.

#include <tenon/graph/graph.hpp>

namespace tenon {
namespace ops {

struct Identity {
  static constexpr auto sig = signature({.name = "Identity",
                                         .types = {"T: any"},
                                         .inputs = {"x: T[...]"},
                                         .outputs = {"y: T[...]"},
                                         .traits = {.view = true},
                                         .doc = "Its input. Of a variable, it is a snapshot."});

  static std::vector<Rule> rules();
};

struct Assign {
  static constexpr auto sig = signature({.name = "Assign",
                                         .types = {"T: any"},
                                         .inputs = {"mutable variable: T[...]", "value: T[...]"},
                                         .doc = "Writes a value to a variable."});

  void lower(detail::Lowering& node) const;
};

struct Copy {
  static constexpr auto sig =
      signature({.name = "Copy",
                 .types = {"T: any"},
                 .inputs = {"x: T[...]"},
                 .outputs = {"y: T[...]"},
                 .doc = "Brings a tensor to another device. The place_devices pass makes these."});
  int device = 0;
  static constexpr auto attrs = fields(field("device", &Copy::device, {.min = 0}));

  void lower(detail::Lowering& node) const;
};

struct Cast {
  static constexpr auto sig =
      signature({.name = "Cast",
                 .types = {"From: any", "To: any"},
                 .inputs = {"x: From"},
                 .outputs = {"y: To"},
                 .doc = "Converts each element. Reals round towards zero, and integers wrap."});

  /// Every formula's result is converted to the output's type.
  template <class T>
  TENON_FN T operator()(T x) const {
    return x;
  }
  static std::vector<Rule> rules();
};

struct Reshape {
  static constexpr auto sig = signature({.name = "Reshape",
                                         .types = {"T: any"},
                                         .inputs = {"x: T"},
                                         .outputs = {"y: T"},
                                         .traits = {.view = true},
                                         .doc = "The same elements under another shape."});
  Ints shape{};
  bool copy_zeros = false;
  static constexpr auto attrs = fields(
      field("shape", &Reshape::shape, {.min = -1, .doc = "One size may be -1, for what is left."}),
      field("copy_zeros", &Reshape::copy_zeros, {.doc = "A size of 0 means the input's."}));

  void infer(Inference& types) const;
  static std::vector<Rule> rules();
};

struct Unsqueeze {
  static constexpr auto sig = signature({.name = "Unsqueeze",
                                         .types = {"T: any"},
                                         .inputs = {"x: T"},
                                         .outputs = {"y: T"},
                                         .traits = {.view = true},
                                         .doc = "Inserts axes of size 1."});
  Ints axes{};
  static constexpr auto attrs =
      fields(field("axes", &Unsqueeze::axes, {.doc = "Their positions in the output."}));

  void infer(Inference& types) const;
};

struct Transpose {
  static constexpr auto sig = signature({.name = "Transpose",
                                         .types = {"T: any"},
                                         .inputs = {"x: T"},
                                         .outputs = {"y: T"},
                                         .doc = "Reorders the axes."});
  Ints perm{};
  static constexpr auto attrs =
      fields(field("perm", &Transpose::perm,
                   {.min = 0, .doc = "The input axis of each output axis. Empty reverses them."}));

  Permutation permutation(int rank) const;
  void infer(Inference& types) const;
  AxisMap axis_map(const Ports& ports) const;
  void lower(detail::Lowering& node) const;
  static std::vector<Rule> rules();
};

struct If {
  static constexpr auto sig =
      signature({.name = "If",
                 .inputs = {"condition: bool", "arguments...: any"},
                 .outputs = {"results...: any"},
                 .doc = "Runs one of two graphs on the arguments. Both must give the same types."});
  Subgraph then_branch{};
  Subgraph else_branch{};
  static constexpr auto attrs =
      fields(field("then_branch", &If::then_branch), field("else_branch", &If::else_branch));

  int output_count() const;
  void infer(Inference& types) const;
};

struct Fused {
  static constexpr auto sig =
      signature({.name = "Fused",
                 .inputs = {"arguments...: any"},
                 .outputs = {"y: any"},
                 .doc = "Formulas, and at most one contraction, that run as one kernel. "
                        "The fuse pass makes these."});
  Subgraph body{};
  static constexpr auto attrs = fields(field("body", &Fused::body));

  int input_count() const;
  /// Whether it holds formulas alone.
  bool is_elementwise() const;
  void infer(Inference& types) const;
  void lower(detail::Lowering& node) const;
};

inline constexpr auto structural = operators<Input, Constant, Variable, Reorder, Identity, Assign,
                                             Copy, Cast, Reshape, Unsqueeze, Transpose, If, Fused>;

}  // namespace ops

extern template detail::Records detail::records(decltype(ops::structural)&);

}  // namespace tenon
