#pragma once

/// The structural operators, which passes and the runtime treat specially: copies, views,
/// transposes, and the nodes that hold subgraphs or loops.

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
  std::vector<AnyValue> gradient(const Backward& node) const;
};

struct Cast {
  static constexpr auto sig =
      signature({.name = "Cast",
                 .types = {"From: any", "To: any"},
                 .inputs = {"x: From"},
                 .outputs = {"y: To"},
                 .doc = "Converts each element. Reals round towards zero, and integers wrap."});

  /// The formula has nothing to do, since every formula's result is converted to the output's type.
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

struct Expand {
  static constexpr auto sig = signature({.name = "Expand",
                                         .types = {"T: any"},
                                         .inputs = {"x: T"},
                                         .outputs = {"y: T"},
                                         .doc = "Broadcasts x against a shape."});
  Ints shape{};
  static constexpr auto attrs = fields(field("shape", &Expand::shape, {.min = 0}));

  void infer(Inference& types) const;
  AxisMap axis_map(const Ports& ports) const;
  void lower(detail::Lowering& node) const;
  std::vector<AnyValue> gradient(const Backward& node) const;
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
  std::vector<AnyValue> gradient(const Backward& node) const;
};

struct Barrier {
  static constexpr auto sig =
      signature({.name = "Barrier",
                 .types = {"T: any"},
                 .inputs = {"x: T[...]"},
                 .outputs = {"y: T[...]"},
                 .traits = {.view = true},
                 .doc = "An Identity that no pass removes. What is computed from it is not merged "
                        "with the same computed from x, as recomputation needs."});

  std::optional<Relayout> relayout(const Ports& ports, const Permutation& offered) const;
};

struct StopGradient {
  static constexpr auto sig = signature({.name = "StopGradient",
                                         .types = {"T: any"},
                                         .inputs = {"x: T"},
                                         .outputs = {"y: T"},
                                         .doc = "Its input, which gradients take as a constant."});

  template <class T>
  TENON_FN T operator()(T x) const {
    return x;
  }
  std::vector<AnyValue> gradient(const Backward& /*node*/) const { return {AnyValue()}; }
};

struct Formula {
  static constexpr auto sig =
      signature({.name = "Formula",
                 .types = {"T: any"},
                 .inputs = {"x...: any"},
                 .outputs = {"y: T"},
                 .doc = "A formula held as text. Derivatives and indexed bodies become these."});
  std::string code = "y = x0";
  static constexpr auto attrs =
      fields(field("code", &Formula::code, {.doc = "As in `t0 = mul x0 2; y = t0`."}));

  int input_count() const;
  detail::Traced trace(const detail::Traced* inputs) const;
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
  /// True if the body holds only formulas, and no contraction.
  bool is_elementwise() const;
  void infer(Inference& types) const;
  void lower(detail::Lowering& node) const;
};

struct Tiled {
  static constexpr auto sig =
      signature({.name = "Tiled",
                 .inputs = {"arguments...: any"},
                 .outputs = {"results...: any"},
                 .doc = "Runs a graph on successive parts of an axis. The tile pass makes these."});
  Subgraph body{};
  Subgraph rest{};
  std::int64_t size = 1;
  std::int64_t step = 1;
  std::vector<std::int64_t> input_axes{};
  std::vector<std::int64_t> output_axes{};
  static constexpr auto attrs = fields(
      field("body", &Tiled::body),
      field("rest", &Tiled::rest, {.doc = "The body for a last part that is shorter."}),
      field("size", &Tiled::size, {.min = 1, .doc = "Of the whole axis."}),
      field("step", &Tiled::step, {.min = 1, .doc = "The size of a part."}),
      field("input_axes", &Tiled::input_axes,
            {.min = -1, .doc = "Where each argument has the axis. With -1 it is passed whole."}),
      field("output_axes", &Tiled::output_axes,
            {.min = -1, .doc = "Where each result has it. With -1 the parts are added."}));

  int input_count() const { return static_cast<int>(input_axes.size()); }
  int output_count() const { return static_cast<int>(output_axes.size()); }
  void infer(Inference& types) const;
};

struct LoopProgram {
  static constexpr auto sig = signature(
      {.name = "LoopProgram",
       .inputs = {"x...: any"},
       .outputs = {"y...: any"},
       .doc = "Nested loops that read, reduce, scan and add, held as text. Indexed bodies "
              "and their gradients become these."});
  std::string code{};
  Ints sizes{};
  static constexpr auto attrs =
      fields(field("code", &LoopProgram::code, {.doc = "The program, as formats.md describes it."}),
             field("sizes", &LoopProgram::sizes,
                   {.min = 0, .doc = "The sizes that the code leaves open."}));

  int input_count() const;
  int output_count() const;
  void infer(Inference& types) const;
  void lower(detail::Lowering& node) const;
  /// Its work as plain operators, for a GPU and for ONNX. A scan or a computed range has none.
  std::vector<AnyValue> compose(const std::vector<AnyValue>& inputs) const;
  std::vector<AnyValue> gradient(const Backward& node) const;
  /// Internal. Makes loop programs of the nodes that gain by it. `compile` does this for the tuned
  /// CPU kernels, if the graph or its registry has this operator.
  static Graph form(Graph graph);
  /// Internal. True if each element of the output reads only its own element of this input.
  bool may_overwrite(int input) const;
};

inline constexpr auto structural =
    operators<Input, Constant, Variable, Reorder, Identity, Assign, Copy, Cast, Reshape, Unsqueeze,
              Expand, Transpose, Barrier, StopGradient, Formula, If, Fused, Tiled>;
/// A family of its own, since it links an interpreter and a pass.
inline constexpr auto loops = operators<LoopProgram>;

}  // namespace ops

extern template detail::Records detail::records(decltype(ops::structural)&);
extern template detail::Records detail::records(decltype(ops::loops)&);

}  // namespace tenon
