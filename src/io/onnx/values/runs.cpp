#include "io/onnx/values/runs.hpp"

#include <tenon/io/onnx.hpp>

#include "ops/control/control.hpp"
#include "ops/values/sequence_table.hpp"

namespace tenon::detail::onnx {
namespace {

Shape common_shape(const Shape& a, const Shape& b) { return common_type({{}, a}, {{}, b}).shape; }

ValueTree packed_array(const ValueTree& array) {
  const AnyValue& x = elements_of(array);
  ValueTree run{TreeKind::packed, {x.graph().add(ops::SequenceRow{}, x), flat_array(array)}};
  run.shape = x.shape();
  return run;
}

ValueTree packed_stack(const ValueTree& stack) {
  const AnyValue& x = elements_of(stack.parts[0]);
  return split_run(stack.parts[0], {stack.axis, true},
                   x.graph().constant(Tensor::scalar<std::int64_t>(1)));
}

ValueTree packed_nothing(Graph& graph, std::optional<DType> dtype) {
  const AnyValue table = graph.constant(Tensor(DType::i64, {0, table_width}));
  return {TreeKind::packed,
          {table, dtype ? graph.constant(Tensor(*dtype, {0}))
                        : constant_strings(graph, Datum::strings({}))}};
}

}  // namespace

ValueTree sequence_of(std::optional<DType> dtype, Trees runs) {
  ValueTree sequence(TreeKind::sequence, std::move(runs));
  sequence.dtype = dtype;
  return sequence;
}

ValueTree sequence_of(const ValueTree& array) {
  return sequence_of(is_strings(array) ? std::nullopt : std::optional(array.tensor.dtype()),
                     {array});
}

ValueTree stack_run(const ValueTree& array, std::int64_t axis) {
  ValueTree run(TreeKind::stack, {array});
  run.axis = axis;
  return run;
}

AnyValue scalar_size(const AnyValue& x, std::int64_t axis) {
  const AnyValue shape = x.graph().add(ops::ShapeOf{}, x);
  return shape[axis];
}

ValueTree flat_array(const ValueTree& array) {
  const AnyValue& x = elements_of(array);
  return with_elements(array, x.graph().add(ops::Reshape{{-1}}, x));
}

AnyValue first_elements(const AnyValue& vector, const AnyValue& count) {
  Graph& graph = vector.graph();
  return graph.value(
      {graph.add_node(Op(ops::Slice{.starts = {0}}).deferring("ends"), {vector, count})});
}

ValueTree split_run(const ValueTree& array, const ops::SplitToSequence& op, const AnyValue& split,
                    const std::string& name) {
  const AnyValue& x = elements_of(array);
  Graph& graph = x.graph();
  const AnyValue count = graph.value({graph.add_node(ops::SplitCount{op.axis}, {x, split}, name)});
  const auto parts =
      graph.values(graph.add_node(Op(op).deferring("count"), {x, split, count}, name));
  ValueTree run{TreeKind::packed, {parts[0], with_elements(array, parts[1])}};
  const Shape& shape = x.shape();
  if (!shape.has_rank() || (op.drops_axis && !split.shape().has_rank())) return run;
  const int axis = shape.axis(op.axis);
  const bool drops = op.drops_axis && split.shape().rank() == 0;
  run.shape =
      shape.slice(0, axis) + Shape::of_rank(drops ? 0 : 1) + shape.slice(axis + 1, shape.rank());
  return run;
}

ValueTree packed_run(Graph& graph, const ValueTree& sequence) {
  Trees runs;
  for (const ValueTree& run : sequence.parts) {
    runs.push_back(is_array(run)                 ? packed_array(run)
                   : run.kind == TreeKind::stack ? packed_stack(run)
                                                 : run);
  }
  if (runs.size() <= 1) return runs.empty() ? packed_nothing(graph, sequence.dtype) : runs[0];

  std::vector<AnyValue> tables;
  Trees arrays;
  Shape shape = runs[0].shape;
  for (const ValueTree& run : runs) {
    tables.push_back(run.parts[0].tensor);
    arrays.push_back(run.parts[1]);
    shape = common_shape(shape, run.shape);
  }
  ValueTree whole{TreeKind::packed,
                  {graph.add(ops::SequenceStarts{}, graph.add(ops::Concat{}, tables)),
                   joined_along(arrays, 0)}};
  whole.shape = shape;
  return whole;
}

ValueTree joined_along(Trees arrays, std::int64_t axis, const std::string& name) {
  share_characters(arrays);
  std::vector<AnyValue> parts;
  for (const ValueTree& array : arrays) parts.push_back(elements_of(array));
  Graph& graph = parts[0].graph();
  return with_elements(arrays[0], graph.value({graph.add_node(ops::Concat{axis}, parts, name)}));
}

ValueTree single_run(Graph& graph, const ValueTree& sequence) {
  const Trees& runs = sequence.parts;
  if (runs.size() == 1 && !is_array(runs[0])) return runs[0];
  const auto is_like_first = [&](const ValueTree& run) {
    return is_array(run) && same_sizes(elements_of(run).shape(), elements_of(runs[0]).shape());
  };
  if (runs.empty() || !std::ranges::all_of(runs, is_like_first)) return packed_run(graph, sequence);
  Trees rows;
  for (const ValueTree& array : runs)
    rows.push_back(with_elements(array, graph.add(ops::Unsqueeze{{0}}, elements_of(array))));
  return stack_run(joined_along(rows, 0), 0);
}

AnyValue sequence_length(Graph& graph, const ValueTree& sequence) {
  const auto is_element = [](const ValueTree& run) { return is_array(run); };
  const std::int64_t arrays = std::ranges::count_if(sequence.parts, is_element);
  AnyValue length = graph.constant(Tensor::scalar(arrays));
  for (const ValueTree& run : sequence.parts) {
    // The first part of a packed run is its table, and its `axis` is 0.
    if (!is_array(run)) length = length + scalar_size(elements_of(run.parts[0]), run.axis);
  }
  return length;
}

ValueTree element_at(const ValueTree& run, const AnyValue& position, const std::string& name) {
  Graph& graph = position.graph();
  const ValueTree& array = run.parts.back();
  if (run.kind == TreeKind::stack) {
    const NodeId pick = graph.add_node(ops::Gather{run.axis}, {elements_of(array), position}, name);
    return with_elements(array, graph.value({pick}));
  }
  const AnyValue& table = run.parts[0].tensor;
  std::vector<AnyValue> inputs{table, elements_of(array), position};
  if (run.shape.is_static())
    return with_elements(
        array, graph.value({graph.add_node(ops::SequenceAt{run.shape.sizes()}, inputs, name)}));
  const ops::SequenceShapeAt shape_at{run.shape.has_rank() ? run.shape.rank() : -1};
  const auto shape = graph.values(graph.add_node(shape_at, {table, position}, name));
  inputs.push_back(run.shape.has_rank() ? shape[0] : first_elements(shape[0], shape[1]));
  const NodeId copy = graph.add_node(Op(ops::SequenceAt{}).deferring("shape"), inputs, name,
                                     {{inputs[1].type().dtype, run.shape}});
  return with_elements(array, graph.value({copy}));
}

}  // namespace tenon::detail::onnx
