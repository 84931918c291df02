#include <tenon/ops/control.hpp>
#include <tenon/ops/movement.hpp>
#include <tenon/ops/shaping.hpp>

#include "graph/infer.hpp"
#include "graph/replay.hpp"
#include "ops/control/control.hpp"
#include "ops/elementwise/formula.hpp"
#include "ops/movement/open_sizes.hpp"

namespace tenon {

template detail::Records detail::records(decltype(ops::control)&);

namespace ops {
namespace {

std::int64_t or_zero(const std::vector<std::int64_t>& list, std::size_t i) {
  return list.empty() ? 0 : list[i];
}

/// The body of the Loop: it takes the sequences whole, and slices them itself.
Subgraph loop_body(const Scan& scan, const std::vector<AnyValue>& arguments) {
  Graph graph = detail::blank_like(*scan.body);
  const AnyValue step = graph.input("step", {DType::i64, Shape()});
  std::vector<AnyValue> inputs;
  inputs.reserve(arguments.size());
  for (const AnyValue& argument : arguments) {
    inputs.push_back(graph.input(detail::concat("input_", inputs.size()), {argument.type().dtype}));
  }
  for (std::size_t i = 0; i < scan.input_axes.size(); ++i) {
    const AnyValue position = or_zero(scan.reversed_inputs, i) != 0 ? detail::from_end(step) : step;
    AnyValue& sequence = inputs[scan.carried + i];
    sequence = graph.add(Gather{scan.input_axes[i]}, sequence, position);
  }
  graph.output("", graph.constant(Tensor::scalar(true)));
  for (const AnyValue& result : detail::inline_graph(graph, *scan.body, inputs)) {
    graph.output("", result);
  }
  return std::make_shared<const Graph>(std::move(graph));
}

Dim shared_length(const Scan& scan, const std::vector<AnyValue>& arguments) {
  Dim length;
  for (std::size_t i = 0; i < scan.input_axes.size(); ++i) {
    const Dim& own = arguments[scan.carried + i].shape()[scan.input_axes[i]];
    require(length.admits(own), "its sequences have lengths ", length, " and ", own);
    length.refine(own);
  }
  return length;
}

AnyValue with_first_axis_at(const AnyValue& x, std::int64_t axis) {
  return axis == 0 ? x : detail::move_axis(x, 0, axis);
}

}  // namespace

int Scan::input_count() const {
  require(body != nullptr && !input_axes.empty(), "it needs a body and a sequence");
  const auto stacks = std::ssize(body->outputs()) - carried;
  require(std::ssize(body->inputs()) >= carried + std::ssize(input_axes) && stacks >= 0,
          "its body has too few inputs or outputs");
  const auto suits = [](const std::vector<std::int64_t>& list, std::int64_t count) {
    return list.empty() || std::ssize(list) == count;
  };
  require(suits(reversed_inputs, std::ssize(input_axes)) && suits(reversed_outputs, stacks) &&
              suits(output_axes, stacks),
          "its axes and directions do not suit ", input_axes.size(), " sequences and ", stacks,
          " stacks");
  return static_cast<int>(body->inputs().size());
}

int Scan::output_count() const {
  input_count();
  return static_cast<int>(body->outputs().size());
}

void Scan::infer(Inference& types) const {
  // The parts need ranks, which the element types need not wait for.
  const std::optional<Graph> parts = detail::expand(*this, types, body->registry());
  const Graph& source = parts ? *parts : *body;
  for (int i = 0; i < types.output_count(); ++i) {
    const TensorType& type = source.type(source.outputs()[i].entry);
    types.refine_output_type(i, {type.dtype, parts ? type.shape : Shape::unknown()});
  }
}

std::vector<AnyValue> Scan::compose(const std::vector<AnyValue>& arguments) const {
  Graph& graph = arguments[0].graph();
  const Dim length = shared_length(*this, arguments);
  const AnyValue& sequence = arguments[carried];
  const int axis = sequence.shape().axis(input_axes[0]);
  std::vector<AnyValue> inputs{graph.constant(Tensor::scalar(true)),
                               length.has_extent() ? detail::size_value(graph, length.extent())
                                                   : graph.add(ShapeOf{axis, axis + 1}, sequence)};
  inputs.insert(inputs.end(), arguments.begin(), arguments.end());
  std::vector<AnyValue> results =
      graph.values(graph.add_node(Loop{loop_body(*this, arguments), carried}, inputs));

  for (std::size_t i = 0; carried + i < results.size(); ++i) {
    AnyValue& stack = results[carried + i];
    if (Shape shape = stack.shape(); shape.has_rank()) {
      shape[0] = length;
      graph.refine(stack.entry(), {{}, shape});
    }
    if (or_zero(reversed_outputs, i) != 0) stack = detail::reversed_stack(stack);
    stack = with_first_axis_at(stack, or_zero(output_axes, i));
  }
  return results;
}

}  // namespace ops
}  // namespace tenon
