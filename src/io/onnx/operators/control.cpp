/// The ONNX operators that repeat a subgraph.

#include "io/onnx/operators/control.hpp"

#include <tenon/io/onnx.hpp>

#include "graph/replay.hpp"
#include "io/onnx/operators/random.hpp"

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

/// Adds the nodes of one trip to `target`, and returns their results.
Values inline_trip(Graph& target, const Subgraph& body, const Values& arguments,
                   const AnyValue& trip) {
  if (!draws_numbers(*body)) return inline_graph(target, *body, arguments);
  return inline_graph(target, with_trip_input(body), joined(arguments, {trip}));
}

Values loop(NodeImport& node) {
  ImportedLoop loop{node.optional_input(0), node.optional_input(1), inputs_from(node, 2),
                    node.captured()};
  const GraphProto& proto = node.nested("body");
  loop.read_controls(proto);
  std::vector<TensorType> types = element_types(loop.carried);
  types.insert(types.begin(), {{DType::i64}, {DType::boolean}});
  loop.body = node.import_nested(proto, types);
  return node.emit(loop.op(), loop.inputs(node.graph()));
}

/// Adds a Scan by calling `add(op, arguments)`. One that draws random numbers also carries the
/// number of its trip, since a Scan's body is not told it.
template <class Add>
Values add_scan(Scan op, const Values& arguments, const Add& add) {
  if (!draws_numbers(*op.body)) return add(op, arguments);
  Graph body = blank_like(*op.body);
  const AnyValue trip = body.input("trip", {DType::i64, Shape()});
  const Values results = inline_trip(body, op.body, inputs_like(body, arguments), trip);
  for (const AnyValue& result : joined({trip + 1}, results)) body.output("", result);
  op.body = std::make_shared<const Graph>(std::move(body));
  ++op.carried;
  const AnyValue first = arguments[0].graph().constant(Tensor(DType::i64, {}));
  const Values outputs = add(op, joined({first}, arguments));
  return {outputs.begin() + 1, outputs.end()};
}

/// In opset 8 every input and output has a batch axis first, so one Scan runs inside another.
Scan over_batch(const Scan& each, const Values& arguments) {
  Graph body = blank_like(*each.body);
  const auto add = [&](const Scan& op, const Values& inputs) {
    return body.values(body.add_node(op, inputs));
  };
  for (const AnyValue& result : add_scan(each, inputs_like(body, arguments), add)) {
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
  return add_scan(
      is_batched ? over_batch(op, arguments) : op, arguments,
      [&](const Scan& whole, const Values& inputs) { return node.emit(whole, inputs); });
}

}  // namespace

void ImportedLoop::read_controls(const GraphProto& proto) {
  require(proto.inputs.size() >= 2 && !proto.outputs.empty(), "its body lacks a condition");
  for (std::size_t i = 0; i < takes_vector.size(); ++i) {
    const Shape declared = decode_type(proto.inputs[i].type).shape;
    takes_vector[i] = declared.has_rank() && declared.rank() == 1;
  }
}

Loop ImportedLoop::op() const {
  Graph own = blank_like(Graph(body->registry()));
  // ONNX's body is also handed the condition, which is true whenever it runs.
  const AnyValue yes = own.constant(Tensor::scalar(true));
  const AnyValue trip = own.input("iteration", {DType::i64, Shape()});
  Values controls{trip, yes};
  for (std::size_t i = 0; i < controls.size(); ++i) {
    if (takes_vector[i]) controls[i] = own.add(Unsqueeze{{0}}, controls[i]);
  }
  const Values arguments = inputs_like(own, onnx::joined(carried, captured));
  Values results = inline_trip(own, body, onnx::joined(controls, arguments), trip);
  // ONNX says that a loop with only a limit ignores its body's condition. ONNX Runtime obeys it.
  if (limit && !condition) results[0] = yes;
  for (const AnyValue& result : results) own.output("", result);
  return {std::make_shared<const Graph>(std::move(own)), static_cast<int>(carried.size()), joined};
}

Values ImportedLoop::inputs(Graph& graph) const {
  const Values start{
      condition ? condition : graph.constant(Tensor::scalar(true)),
      limit ? limit : graph.constant(Tensor::scalar(std::numeric_limits<std::int64_t>::max()))};
  return onnx::joined(start, onnx::joined(carried, captured));
}

std::vector<Mapping> control() { return {{"Loop", loop}, {"Scan", scan, 8}}; }

}  // namespace tenon::detail::onnx
