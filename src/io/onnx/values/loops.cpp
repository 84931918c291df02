/// A Loop on values of any kind, and SequenceMap. A loop carries the leaves of a value's standard
/// form, which copies them in each iteration.
///
/// That would make appending take quadratic time. So a sequence to which the body only appends is
/// not carried: the loop collects what each iteration adds, and that becomes one more run.
///
///     list = Loop(list) { list.append(f(i)) }    =>    %stack = Loop() { f(i) }

#include <tenon/io/onnx.hpp>

#include "graph/infer.hpp"
#include "io/onnx/operators/control.hpp"
#include "io/onnx/values/conversions.hpp"
#include "io/values/datum_proto.hpp"
#include "ops/values/sequence_table.hpp"
#include "ops/values/string_access.hpp"

namespace tenon::detail::onnx {
namespace {

/// Packing a few arrays again in each iteration costs less than losing their shapes.
constexpr std::size_t most_captured_runs = 8;

/// The spans of compact strings from several iterations, once their characters have been joined.
AnyValue respanned(const AnyValue& spans) {
  Graph& graph = spans.graph();
  const AnyValue lengths = string_lengths(graph.add(ops::Reshape{{-1}}, spans));
  const AnyValue starts = graph.add(ops::CumSum{.exclusive = true}, lengths);
  const AnyValue flat =
      formula([](auto start, auto length) { return start * span_unit + length; }, starts, lengths);
  const AnyValue shape = graph.add(ops::ShapeOf{}, spans);
  return graph.value(
      {graph.add_node(Op(ops::Reshape{}).deferring("shape"), {flat, shape}, {}, {spans.type()})});
}

/// Adds a Loop, given a body that is being built. Its results are trees with the body's leaves,
/// which `finish` replaces by the loop's. They must stay where they are until then.
class LoopBuilder {
 public:
  explicit LoopBuilder(NodeImport& node) : body(node.graph().registry()), node_(node) {}

  /// `start` is the value before the loop. Both must be in their standard form.
  void carry(const ValueTree& start, ValueTree& next) {
    std::ranges::copy(leaves_of({start}), std::back_inserter(loop.carried));
    compact_strings(next);
    for_each_leaf(next, [&](AnyValue& leaf) { carried_.push_back(&leaf); });
  }

  /// Gives an array a new first axis, with a row from each iteration.
  void stack(ValueTree& array) {
    if (!is_array(array)) fail("it cannot stack ", type_of(array));
    compact_strings(array);
    stacked_.push_back(is_strings(array) ? &array.parts[0].tensor : &array.tensor);
    join_characters(array);
  }

  /// Makes a sequence hold its elements of all iterations.
  void collect(ValueTree& sequence) {
    if (!sequence.parts.empty()) collected_.push_back(&sequence);
  }

  void finish(const AnyValue& goes_on) {
    body.output("", goes_on);
    for (const AnyValue* leaf : carried_) body.output("", *leaf);
    const std::vector<Shape> shapes = collected_shapes();
    for (std::size_t i = 0; i < shapes.size(); ++i) choose_run(*collected_[i], shapes[i]);

    std::vector<AnyValue*> results = carried_;
    for (const auto* leaves : {&stacked_, &joined_}) {
      for (AnyValue* leaf : *leaves) body.output("", *results.emplace_back(leaf));
    }
    loop.joined = static_cast<int>(joined_.size());
    loop.body = without_inputs(std::move(body), dropped);
    Graph& graph = node_.graph();
    const NodeImport::Values outputs = node_.emit(loop.op(), loop.inputs(graph));
    for (std::size_t i = 0; i < results.size(); ++i) *results[i] = outputs[i];

    const auto scope = node_.scope();
    for (AnyValue* spans : spans_) *spans = respanned(*spans);
    for (AnyValue* rows : tables_)
      *rows = graph.add(ops::SequenceStarts{}, graph.add(ops::Reshape{{-1, table_width}}, *rows));
  }

  ImportedLoop loop;
  Graph body;
  /// The inputs of the body that the loop does not pass.
  std::set<NodeId> dropped;

 private:
  /// For each collected sequence to which an iteration adds one array, what inference can tell of
  /// that. Only the loop's inputs give the body its shapes, so this makes a trial loop.
  std::vector<Shape> collected_shapes() {
    std::vector<Shape> shapes(collected_.size(), Shape::unknown());
    if (shapes.empty()) return shapes;
    Graph trial = body;
    std::vector<Shape*> asked;
    for (std::size_t i = 0; i < shapes.size(); ++i) {
      const Trees& runs = collected_[i]->parts;
      if (runs.size() != 1 || !is_array(runs[0])) continue;
      trial.output("", trial.value(elements_of(runs[0]).entry()));
      asked.push_back(&shapes[i]);
    }
    loop.body = without_inputs(std::move(trial), dropped);
    const Op op = loop.op();
    RecycledVector<std::optional<TensorType>> inputs;
    for (const AnyValue& input : loop.inputs(node_.graph())) inputs.emplace_back(input.type());
    const Inference types = infer_types(
        op, {std::move(inputs), RecycledVector<TensorType>(op.output_count())}, body.registry());
    for (int i = static_cast<int>(carried_.size()); Shape * shape : asked) {
      const Shape& stack = types.output(i++);
      if (stack.has_rank()) *shape = stack.slice(1, stack.rank());
    }
    return shapes;
  }

  void choose_run(ValueTree& sequence, const Shape& shape) {
    // A size with a name comes from outside the loop, and so is the same in every iteration.
    const auto is_fixed = [](const Dim& dim) { return dim.known() || !dim.name().empty(); };
    if (shape.has_rank() && std::ranges::all_of(shape, is_fixed)) {
      sequence.parts = {stack_run(sequence.parts[0], 0)};
      return stack(sequence.parts[0].parts[0]);
    }
    sequence.parts = {packed_run(body, sequence)};
    ValueTree& run = sequence.parts[0];
    run.shape = shape;
    run.parts[0] = flat_array(run.parts[0]);
    tables_.push_back(joined_.emplace_back(&run.parts[0].tensor));
    ValueTree& array = run.parts[1];
    compact_strings(array);
    joined_.push_back(is_strings(array) ? &array.parts[0].tensor : &array.tensor);
    join_characters(array);
  }

  void join_characters(ValueTree& array) {
    if (!is_strings(array)) return;
    spans_.push_back(&array.parts[0].tensor);
    joined_.push_back(&array.parts[1].tensor);
  }

  NodeImport& node_;
  std::vector<ValueTree*> collected_;
  // The body's results, by what the loop does with them.
  std::vector<AnyValue*> carried_;
  std::vector<AnyValue*> stacked_;
  std::vector<AnyValue*> joined_;
  // Those among them whose starts must be counted again.
  std::vector<AnyValue*> spans_;
  std::vector<AnyValue*> tables_;
};

/// Whether `next` is `argument` with more runs after it, and nothing else has any use for that.
bool only_appends(const ValueTree& argument, const ValueTree& next,
                  const std::vector<AnyValue>& all_results) {
  if (argument.kind != TreeKind::sequence || next.kind != TreeKind::sequence ||
      next.parts.empty() || !is_same_run(argument.parts[0], next.parts[0])) {
    return false;
  }
  return std::ranges::all_of(leaves_of({argument}), [&](const AnyValue& leaf) {
    return leaf.graph().readers(leaf.entry()).empty() &&
           std::ranges::count(all_results, leaf.entry(), &AnyValue::entry) == 1;
  });
}

/// What is known of the elements in one iteration need not hold before the first.
void forget_element_shapes(ValueTree& tree) {
  tree.shape = Shape::unknown();
  for (ValueTree& part : tree.parts) forget_element_shapes(part);
}

/// Otherwise a body that picks from a long list would pack it in each iteration.
void shorten_captured_sequences(NodeImport& node) {
  for (ValueTree& tree : node.captured_trees()) {
    if (tree.kind == TreeKind::sequence && tree.parts.size() > most_captured_runs)
      tree.parts = {single_run(node.graph(), tree)};
  }
}

}  // namespace

NodeImport::Values loop_on_trees(NodeImport& node) {
  constexpr std::size_t controls = 2;
  LoopBuilder builder(node);
  Graph& body = builder.body;
  builder.loop = {node.optional_input(0), node.optional_input(1)};
  Trees starts;
  for (int i = controls; i < node.input_count(); ++i) starts.push_back(node.tree(i));
  const GraphProto& proto = node.nested("body");
  builder.loop.read_controls(proto);
  shorten_captured_sequences(node);
  builder.loop.captured = node.captured();

  Trees arguments{body.input(argument_name(proto, 0), {DType::i64}),
                  body.input(argument_name(proto, 1), {DType::boolean})};
  for (ValueTree& start : starts) {
    const std::size_t i = arguments.size();
    if (i < proto.inputs.size() && is_optional_type(proto.inputs[i].type))
      start = as_optional(node.graph(), start);
    arguments.push_back(add_inputs(body, argument_name(proto, i), type_of(start)));
  }
  Trees results = node.import_into(body, proto, arguments);
  require(results.size() > starts.size(), "its body has too few inputs or outputs to carry ",
          starts.size(), " values");
  const std::vector<AnyValue> all_results = leaves_of(results);
  const ValueTree goes_on = results[0];
  require(goes_on.kind == TreeKind::tensor, "its body's condition must be bool, not ",
          type_of(goes_on));
  results.erase(results.begin());

  std::vector<bool> appends;
  std::vector<bool> is_unwrapped;
  for (std::size_t i = 0; i < starts.size(); ++i) {
    const ValueTree& argument = arguments[controls + i];
    ValueTree& next = results[i];
    appends.push_back(only_appends(argument, next, all_results));
    is_unwrapped.push_back(next.kind != TreeKind::optional);
    if (appends[i]) {
      for (const AnyValue& leaf : leaves_of({argument})) builder.dropped.insert(leaf.entry().node);
      next.parts.erase(next.parts.begin());
      builder.collect(next);
    } else {
      const bool is_optional = argument.kind == TreeKind::optional;
      next = standardised(body, is_optional ? as_optional(body, next) : held_by(next, node.name()));
      require_same_type(type_of(argument), type_of(next));
      forget_element_shapes(next);
      builder.carry(standardised(node.graph(), starts[i]), next);
    }
  }
  for (ValueTree& scanned : std::span(results).subspan(starts.size())) builder.stack(scanned);
  builder.finish(goes_on.tensor);

  for (std::size_t i = 0; i < starts.size(); ++i) {
    Trees& runs = results[i].parts;
    if (appends[i]) runs.insert(runs.begin(), starts[i].parts.begin(), starts[i].parts.end());
    if (is_unwrapped[i]) results[i] = held_by(results[i], node.name());
  }
  return node.give(results);
}

NodeImport::Values sequence_map(NodeImport& node) {
  Graph& graph = node.graph();
  LoopBuilder builder(node);
  Graph& body = builder.body;
  builder.loop.limit = sequence_length(graph, sequence_input(node, 0));
  const AnyValue position = body.input("#position", {DType::i64, Shape()});
  const AnyValue goes_on = body.input("#condition", {DType::boolean, Shape()});
  Trees arguments;
  for (int i = 0; i < node.input_count(); ++i) {
    const bool is_mapped = node.input_is(i, TreeKind::sequence);
    ValueTree given = is_mapped ? single_run(graph, node.tree(i)) : array_input(node, i);
    for_each_leaf(given, [&](AnyValue& leaf) {
      builder.loop.captured.push_back(leaf);
      leaf = body.input(concat("#", body.size()), {leaf.type().dtype});
    });
    arguments.push_back(is_mapped ? element_at(given, position, node.name()) : given);
  }
  const GraphProto& proto = node.nested("body");
  shorten_captured_sequences(node);
  std::ranges::copy(node.captured(), std::back_inserter(builder.loop.captured));
  Trees results = node.import_into(body, proto, arguments);
  for (ValueTree& result : results) {
    if (!result || !is_array(result)) fail("its body must give tensors, not ", type_of(result));
    result = sequence_of(result);
    builder.collect(result);
  }
  builder.finish(goes_on);
  return node.give(results);
}

}  // namespace tenon::detail::onnx
