/// The ONNX operators that repeat a subgraph.

#include <tenon/io/onnx.hpp>

#include "graph/replay.hpp"
#include "io/onnx/node.hpp"

namespace tenon::detail::onnx {
namespace {

using namespace ops;
using Values = NodeImport::Values;
using Integers = std::vector<std::int64_t>;

Values joined(Values front, const Values& rest) {
  front.insert(front.end(), rest.begin(), rest.end());
  return front;
}

Values inputs_from(NodeImport& node, int first) {
  Values values;
  for (int i = first; i < node.input_count(); ++i) values.push_back(node.input(i));
  return values;
}

/// Shapes are left out, since they may change from one iteration to the next.
std::vector<TensorType> element_types(const Values& values) {
  std::vector<TensorType> types;
  types.reserve(values.size());
  for (const AnyValue& value : values) types.push_back({value.type().dtype});
  return types;
}

Values inputs_like(Graph& graph, const Values& values) {
  Values inputs;
  for (const TensorType& type : element_types(values)) {
    inputs.push_back(graph.input(concat("input_", inputs.size()), type));
  }
  return inputs;
}

/// A scalar as the body's input declares it, which may be as a vector of one.
AnyValue as_declared(const AnyValue& scalar, const ValueInfo& input) {
  const Shape declared = decode_type(input.type).shape;
  if (!declared.has_rank() || declared.rank() != 1) return scalar;
  return scalar.graph().add(Unsqueeze{{0}}, scalar);
}

Values loop(NodeImport& node) {
  const AnyValue limit = node.optional_input(0);
  const AnyValue condition = node.optional_input(1);
  const Values carried = inputs_from(node, 2);
  const Values arguments = joined(carried, node.captured());
  const GraphProto& proto = node.nested("body");
  require(proto.inputs.size() >= 2 && !proto.outputs.empty(), "its body lacks a condition");

  // ONNX's body is also handed the condition, which is true whenever it runs.
  Graph body = blank_like(node.graph());
  const AnyValue yes = body.constant(Tensor::scalar(true));
  const Values controls{
      as_declared(body.input("iteration", {DType::i64, Shape()}), proto.inputs[0]),
      as_declared(yes, proto.inputs[1])};
  const Subgraph given = node.import_nested(proto, element_types(joined(controls, carried)));
  Values results = inline_graph(body, *given, joined(controls, inputs_like(body, arguments)));
  // A loop that has only a limit ignores its body's condition.
  if (limit && !condition) results[0] = yes;
  for (const AnyValue& result : results) body.output("", result);

  Graph& graph = node.graph();
  const Values start{
      condition ? condition : graph.constant(Tensor::scalar(true)),
      limit ? limit : graph.constant(Tensor::scalar(std::numeric_limits<std::int64_t>::max()))};
  const Loop op{std::make_shared<const Graph>(std::move(body)), static_cast<int>(carried.size())};
  return node.emit(op, joined(start, arguments));
}

/// In opset 8 every input and output has a batch axis first, so one Scan runs inside another.
Scan over_batch(const Scan& each, const Values& arguments) {
  Graph body = blank_like(*each.body);
  for (const AnyValue& result : body.values(body.add_node(each, inputs_like(body, arguments)))) {
    body.output("", result);
  }
  return {std::make_shared<const Graph>(std::move(body)), 0,
          Integers(each.carried + each.input_axes.size())};
}

Values scan(NodeImport& node) {
  const bool is_batched = node.opset() < 9;
  if (is_batched && node.optional_input(0)) throw Unsupported("sequence_lens is not supported");
  const Values own = inputs_from(node, is_batched ? 1 : 0);
  const auto sequences = node.get<std::int64_t>("num_scan_inputs", 1);
  require(sequences > 0 && sequences <= std::ssize(own), "num_scan_inputs is ", sequences,
          ", but it has ", own.size(), " inputs");
  Scan op{.carried = static_cast<int>(std::ssize(own) - sequences),
          .input_axes = Integers(sequences)};
  if (is_batched) {
    op.reversed_inputs = node.get<Integers>("directions", {});
  } else {
    op.input_axes = node.get("scan_input_axes", op.input_axes);
    op.output_axes = node.get<Integers>("scan_output_axes", {});
    op.reversed_inputs = node.get<Integers>("scan_input_directions", {});
    op.reversed_outputs = node.get<Integers>("scan_output_directions", {});
  }
  require(std::ssize(op.input_axes) == sequences, "scan_input_axes must list ", sequences, " axes");
  op.body = node.import_nested(node.nested("body"), element_types(own));
  const Values arguments = joined(own, node.captured());
  return node.emit(is_batched ? over_batch(op, arguments) : op, arguments);
}

}  // namespace

std::vector<Mapping> control() { return {{"Loop", loop}, {"Scan", scan, 8}}; }

}  // namespace tenon::detail::onnx
