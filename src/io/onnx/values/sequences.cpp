/// The ONNX operators on sequences. Each uses the cheapest form of run that it can.

#include <tenon/io/onnx.hpp>

#include "io/onnx/tensor.hpp"
#include "io/onnx/values/conversions.hpp"
#include "ops/control/control.hpp"
#include "ops/elementwise/formula.hpp"

namespace tenon::detail::onnx {
namespace {

using Values = NodeImport::Values;

std::optional<std::int64_t> constant_integer(const AnyValue& value) {
  const Tensor* known = constant_of(value);
  if (known == nullptr || known->size() != 1 || !is_integer(known->dtype())) return std::nullopt;
  return known->cast(DType::i64).values<std::int64_t>()[0];
}

AnyValue as_i64(const AnyValue& value, std::string_view role) {
  require(is_integer(value.dtype()), role, " must be an integer, not ", value.dtype());
  return cast(value, DType::i64);
}

/// Exporters also write a vector of one.
AnyValue position_scalar(const AnyValue& position) {
  const AnyValue wide = as_i64(position, "the position");
  return wide.shape() == Shape() ? wide : wide.graph().add(ops::Reshape{}, wide);
}

/// The run at a position, if that is a constant and only arrays lie between it and the end that it
/// counts from. A gap is the one before that run.
std::optional<std::int64_t> run_at(const Trees& runs, const AnyValue& position, bool is_gap) {
  const std::optional<std::int64_t> known = constant_integer(position);
  const std::int64_t count = std::ssize(runs);
  if (!known || *known < -count || *known > count - (is_gap ? 0 : 1)) return std::nullopt;
  const std::span passed =
      *known < 0 ? std::span(runs).last(-*known) : std::span(runs).first(*known + (is_gap ? 0 : 1));
  if (!std::ranges::all_of(passed, [](const ValueTree& run) { return is_array(run); }))
    return std::nullopt;
  return *known < 0 ? *known + count : *known;
}

Values give_sequence(NodeImport& node, const ValueTree& sequence) {
  const bool is_long = std::ssize(sequence.parts) > most_runs;
  return node.give(
      {is_long ? sequence_of(sequence.dtype, {single_run(node.graph(), sequence)}) : sequence});
}

Values sequence_empty(NodeImport& node) {
  const auto code = node.get<std::int64_t>("dtype", code_of_dtype(DType::f32));
  return node.give(
      {sequence_of(code == string_code ? std::nullopt : std::optional(dtype_from_code(code)), {})});
}

const ValueTree& element_input(NodeImport& node, int i, const ValueTree& sequence) {
  const ValueTree& array = array_input(node, i);
  require_same_type(type_of(sequence), type_of(sequence_of(array)));
  return array;
}

Values sequence_construct(NodeImport& node) {
  ValueTree sequence = sequence_of(array_input(node, 0));
  for (int i = 1; i < node.input_count(); ++i)
    sequence.parts.push_back(element_input(node, i, sequence));
  return node.give({sequence});
}

Values length_of_sequence(NodeImport& node) {
  return {sequence_length(node.graph(), sequence_input(node, 0))};
}

Values sequence_at(NodeImport& node) {
  const ValueTree& sequence = sequence_input(node, 0);
  const AnyValue position = node.input(1);
  if (const auto i = run_at(sequence.parts, position, false))
    return node.give({sequence.parts[*i]});
  return node.give(
      {element_at(single_run(node.graph(), sequence), position_scalar(position), node.name())});
}

Values sequence_insert(NodeImport& node) {
  ValueTree sequence = sequence_input(node, 0);
  const ValueTree& array = element_input(node, 1, sequence);
  const AnyValue position = node.optional_input(2);
  Trees& runs = sequence.parts;
  if (const auto gap = position ? run_at(runs, position, true) : std::ssize(runs)) {
    runs.insert(runs.begin() + *gap, array);
    return give_sequence(node, sequence);
  }
  ValueTree run = packed_run(node.graph(), sequence);
  Trees both{run.parts[1], array};
  share_characters(both);
  const Values parts = node.emit(
      ops::SequenceInsert{},
      {run.parts[0].tensor, elements_of(both[0]), position_scalar(position), elements_of(both[1])});
  run.parts = {parts[0], with_elements(both[0], parts[1])};
  run.shape = common_type({{}, run.shape}, {{}, elements_of(array).shape()}).shape;
  return node.give({sequence_of(sequence.dtype, {run})});
}

Values sequence_erase(NodeImport& node) {
  ValueTree sequence = sequence_input(node, 0);
  const AnyValue position =
      node.has_input(1) ? node.input(1) : node.graph().constant(Tensor::scalar<std::int64_t>(-1));
  if (const auto i = run_at(sequence.parts, position, false)) {
    sequence.parts.erase(sequence.parts.begin() + *i);
    return node.give({sequence});
  }
  ValueTree run = packed_run(node.graph(), sequence);
  const Values parts =
      node.emit(ops::SequenceErase{},
                {run.parts[0].tensor, elements_of(run.parts[1]), position_scalar(position)});
  run.parts = {parts[0], with_elements(run.parts[1], first_elements(parts[1], parts[2]))};
  return node.give({sequence_of(sequence.dtype, {run})});
}

/// A Split, and its inputs, if the number of parts is known and not large.
std::optional<std::pair<Op, Values>> as_plain_split(const AnyValue& x, std::int64_t axis,
                                                    const AnyValue& split) {
  const Shape& shape = split.shape();
  if (!shape.is_static() || shape.rank() > 1) return std::nullopt;
  if (shape.rank() == 1) {
    const std::int64_t count = shape[0].size();
    if (count == 0 || count > most_runs) return std::nullopt;
    const Op op = ops::Split{axis, static_cast<int>(count)};
    if (const Tensor* sizes = constant_of(split)) return {{op.with("sizes", *sizes), {x}}};
    return {{op.deferring("sizes"), {x, split}}};
  }
  const std::int64_t size = constant_integer(split).value_or(0);
  const std::int64_t whole =
      x.shape().has_rank() && x.shape()[axis].known() ? x.shape()[axis].size() : 0;
  if (size <= 0 || whole == 0 || (whole - 1) / size >= most_runs) return std::nullopt;
  std::vector<std::int64_t> sizes((whole - 1) / size, size);
  sizes.push_back((whole - 1) % size + 1);
  return {{ops::Split{axis, static_cast<int>(sizes.size()), sizes}, {x}}};
}

Values split_to_sequence(NodeImport& node) {
  Graph& graph = node.graph();
  const ValueTree& array = array_input(node, 0);
  const AnyValue& x = elements_of(array);
  const ops::SplitToSequence op{node.get<std::int64_t>("axis", 0), !node.get("keepdims", true)};
  const AnyValue split =
      node.has_input(1) ? node.input(1) : graph.constant(Tensor::scalar<std::int64_t>(1));
  require(is_integer(split.dtype()), "split must be an integer, not ", split.dtype());
  const int rank = x.shape().has_rank() ? x.shape().rank() : max_rank;
  require(op.axis >= -rank && op.axis < rank, "axis ", op.axis, " is out of range for ", x.shape());
  ValueTree sequence = sequence_of(sequence_of(array).dtype, {});

  // ONNX says that a split overrides keepdims. ONNX Runtime and PyTorch's `unbind` except a scalar.
  const bool is_scalar = split.shape() == Shape();
  if (is_scalar && constant_integer(split) == 1) {
    const std::int64_t kept = op.axis < 0 ? op.axis : op.axis + 1;
    const AnyValue rows = op.drops_axis ? x : node.apply(ops::Unsqueeze{{kept}}, {x});
    const bool is_shifted = !op.drops_axis && op.axis < 0;
    sequence.parts = {stack_run(with_elements(array, rows), is_shifted ? op.axis - 1 : op.axis)};
  } else if (const auto plain = as_plain_split(x, op.axis, split);
             plain && !(is_scalar && op.drops_axis)) {
    for (const AnyValue& part : node.emit(plain->first, plain->second))
      sequence.parts.push_back(with_elements(array, part));
  } else {
    sequence.parts = {split_run(array, op, as_i64(split, "split"), node.name())};
  }
  return node.give({sequence});
}

/// What an array or a stack adds to the result of `op`, as one tensor.
AnyValue concatenated(const ValueTree& run, const ops::ConcatFromSequence& op) {
  const AnyValue& x = elements_of(is_array(run) ? run : run.parts[0]);
  Graph& graph = x.graph();
  if (is_array(run)) return op.new_axis ? graph.add(ops::Unsqueeze{{op.axis}}, x) : x;
  if (op.new_axis) return op.axis == run.axis ? x : move_axis(x, run.axis, op.axis);
  const int axis = Shape::of_rank(std::max(x.shape().rank() - 1, 0)).axis(op.axis);
  const ops::Regroup merge_two{Ints::filled(axis, 0) + Ints{-3, -2}};
  return graph.add(merge_two, move_axis(x, run.axis, axis));
}

ValueTree concat_packed(NodeImport& node, const ValueTree& run, const ops::ConcatFromSequence& op) {
  Graph& graph = node.graph();
  const Values parts = node.emit(op, {run.parts[0].tensor, elements_of(run.parts[1])});
  Shape shape = run.shape;
  if (shape.has_rank()) {
    const int axis = Shape::of_rank(shape.rank() + (op.new_axis ? 1 : 0)).axis(op.axis);
    shape = shape.slice(0, axis) + Shape{Dim()} +
            shape.slice(op.new_axis ? axis : axis + 1, shape.rank());
  }
  const AnyValue sizes = shape.has_rank() ? node.apply(ops::Slice{{0}, {shape.rank()}}, {parts[1]})
                                          : first_elements(parts[1], parts[2]);
  const NodeId whole = graph.add_node(Op(ops::Reshape{}).deferring("shape"), {parts[0], sizes},
                                      node.part_name("Reshape"), {{parts[0].type().dtype, shape}});
  return with_elements(run.parts[1], graph.value({whole}));
}

Values concat_from_sequence(NodeImport& node) {
  const ValueTree& sequence = sequence_input(node, 0);
  require(node.find("axis").has_value(), "it needs an axis");
  const ops::ConcatFromSequence op{node.get<std::int64_t>("axis", 0), node.get("new_axis", false)};
  const auto is_plain = [&](const ValueTree& run) {
    if (run.kind != TreeKind::stack) return is_array(run);
    return elements_of(run.parts[0]).shape().has_rank() || (op.new_axis && op.axis == run.axis);
  };
  if (sequence.parts.empty() || !std::ranges::all_of(sequence.parts, is_plain))
    return node.give({concat_packed(node, packed_run(node.graph(), sequence), op)});
  Trees parts;
  for (const ValueTree& run : sequence.parts) {
    const auto scope = node.scope();
    parts.push_back(with_elements(is_array(run) ? run : run.parts[0], concatenated(run, op)));
  }
  const bool is_one_stack = parts.size() == 1 && !is_array(sequence.parts[0]);
  return node.give({is_one_stack ? parts[0] : joined_along(parts, op.axis, node.name())});
}

}  // namespace

const ValueTree& sequence_input(NodeImport& node, int i) {
  const ValueTree& input = node.tree(i);
  if (input.kind == TreeKind::map_rows)
    throw Unsupported("a sequence of maps can only be passed on");
  if (input.kind != TreeKind::sequence)
    fail("input ", i, " must be a sequence, not ", type_of(input));
  return input;
}

std::vector<Mapping> sequences() {
  std::vector<Mapping> all = optionals();
  all.insert(all.end(), {{"SequenceEmpty", sequence_empty, 11, &tree_import},
                         {"SequenceConstruct", sequence_construct, 11},
                         {"SequenceLength", length_of_sequence, 11},
                         {"SequenceAt", sequence_at, 11},
                         {"SequenceInsert", sequence_insert, 11},
                         {"SequenceErase", sequence_erase, 11},
                         {"SplitToSequence", split_to_sequence, 11},
                         {"ConcatFromSequence", concat_from_sequence, 11},
                         {"SequenceMap", sequence_map, 17}});
  return all;
}

}  // namespace tenon::detail::onnx
