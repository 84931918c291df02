/// Writes the operators that hold subgraphs.

#include "ops/control/control.hpp"

#include "graph/infer.hpp"
#include "io/onnx/export/counterparts.hpp"

namespace tenon::detail::onnx {
namespace {

using namespace ops;

Names fused(const NodeExport& n) {
  return write_nodes(n.out, *specialise(n.op<Fused>().body, n.ports), n.inputs);
}

GraphMessage finished(GraphWriter out, const Graph& graph, const Names& inputs) {
  const Names results = write_nodes(out, graph, inputs);
  // An output must be computed inside its graph.
  for (std::size_t i = 0; i < results.size(); ++i) {
    const TensorType& type = graph.type(graph.outputs()[i].entry);
    const std::string name = out.model().fresh_name("result");
    out.alias(results[i], type.dtype, name);
    out.output(name, type);
  }
  return std::move(out).finish("subgraph");
}

Names branch(const NodeExport& n) {
  const auto written = [&](const Subgraph& subgraph) {
    const Subgraph typed = try_specialise(subgraph, n.ports);
    const Graph& graph = typed ? *typed : *subgraph;
    return finished(GraphWriter(n.out.model()), graph,
                    {n.inputs.end() - std::ssize(graph.inputs()), n.inputs.end()});
  };
  const auto& op = n.op<If>();
  return n.out.add_several(
      "If", {n.inputs[0]}, n.ports.output_count(),
      {{"then_branch", written(op.then_branch)}, {"else_branch", written(op.else_branch)}});
}

/// ONNX's body takes the condition as an input too. The arguments that stay the same in every trip
/// are not among its inputs: it reads them from the graph around it.
Names loop(const NodeExport& n) {
  const auto& op = n.op<Loop>();
  refuse_joined(op, "the export");
  const Graph body = *specialise_body(op, n.ports);
  ModelWriter& model = n.out.model();
  GraphWriter out(model);
  const auto declared = [&](const TensorType& type) {
    const std::string name = model.fresh_name("carried");
    out.input(name, type);
    return name;
  };
  Names inputs{declared({DType::i64, Shape()})};
  declared({DType::boolean, Shape()});
  for (int i = 0; i < op.carried; ++i) {
    inputs.push_back(declared(body.type({body.inputs()[body_controls + i]})));
  }
  const auto fixed = n.inputs.begin() + loop_controls + op.carried;
  inputs.insert(inputs.end(), fixed, n.inputs.end());

  const auto scalar = [&](const std::string& x) {
    return n.out.add("Reshape", {x, n.out.list({})});
  };
  Names arguments{scalar(n.inputs[1]), scalar(n.inputs[0])};
  arguments.insert(arguments.end(), n.inputs.begin() + loop_controls, fixed);
  return n.out.add_several("Loop", arguments, n.ports.output_count(),
                           {{"body", finished(std::move(out), body, inputs)}});
}

/// The parts of the axis are written one after another.
Names tiles(const NodeExport& n) {
  const auto& op = n.op<Tiled>();
  GraphWriter& out = n.out;
  std::vector<Names> parts(op.output_axes.size());
  for (std::int64_t start = 0; start < op.size; start += op.step) {
    const std::int64_t end = std::min(start + op.step, op.size);
    Names arguments = n.inputs;
    for (std::size_t i = 0; i < arguments.size(); ++i) {
      if (op.input_axes[i] < 0) continue;
      arguments[i] = out.add(
          "Slice", {n.inputs[i], out.list({start}), out.list({end}), out.list({op.input_axes[i]})});
    }
    const Names results = write_parts(out, end - start < op.step ? *op.rest : *op.body, arguments);
    for (std::size_t i = 0; i < parts.size(); ++i) parts[i].push_back(results[i]);
  }
  Names outputs;
  for (std::size_t i = 0; i < parts.size(); ++i) {
    std::string whole = parts[i].at(0);
    if (op.output_axes[i] >= 0) {
      whole = out.add("Concat", parts[i], {{"axis", op.output_axes[i]}});
    } else {
      for (const std::string& part : std::span(parts[i]).subspan(1))
        whole = out.add("Add", {whole, part});
    }
    outputs.push_back(whole);
  }
  return outputs;
}

}  // namespace

std::span<const Counterpart> control_counterparts() {
  static constexpr Counterpart table[] = {{&type_tag<Fused>, fused},
                                          {&type_tag<If>, branch},
                                          {&type_tag<Loop>, loop},
                                          {&type_tag<Tiled>, tiles}};
  return table;
}

}  // namespace tenon::detail::onnx
