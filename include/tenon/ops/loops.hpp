#pragma once

#include <tenon/graph/backward.hpp>
#include <tenon/graph/graph.hpp>

namespace tenon {
namespace ops {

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
};

inline constexpr auto loops = operators<LoopProgram>;

}  // namespace ops

extern template detail::Records detail::records(decltype(ops::loops)&);

}  // namespace tenon
